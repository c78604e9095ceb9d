"""Targets, as in targets.py, for what reads a line that someone typed or a program printed."""

from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec
import sources
from starlette.exceptions import HTTPException
from starlette.requests import Request

from afterlog.analysis import causes, media, shell
from afterlog.analysis.checks.matching import glob
from afterlog.config.addresses import Address
from afterlog.config.sections import Command
from afterlog.config.settings import Privacy
from afterlog.index import json_search
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.ids import is_run_id, parse_traceparent
from afterlog.model.phrase import Phrase, fold
from afterlog.operations import settings_editor
from afterlog.recording.command.arguments import masked_arguments, name_of
from afterlog.recording.command.output import TAIL, Output, failure_reason
from afterlog.render.text import Line, render
from afterlog.storage import paths, state
from afterlog.storage.masking.masker import Masker
from afterlog.web import parameters, routes
from afterlog.web.guard import Guard


def _text(data):
    return data.decode(errors="surrogateescape")


def script(data):
    shell.commands(_text(data))
    shell.code_mode(_text(data))


def arguments(data):
    argv = _text(data).split("\0")
    shown = masked_arguments(argv, Masker(Privacy()))
    assert len(shown) == len(argv)
    name_of(shown)


def output(data):
    """However it is cut into reads, the same tail is kept."""
    whole, pieces = Output(), Output()
    whole.add(data)
    for start in range(0, len(data), 7):
        pieces.add(data[start : start + 7])
    tail = whole.tail(str)
    assert tail == pieces.tail(str) and len(tail) <= TAIL and "\x1b" not in tail
    list(whole.images())
    causes.message_template(failure_reason([tail]) or "")


def phrase(data):
    """A text is found in itself."""
    text = data.decode(errors="ignore")
    with suppress(UsageError):
        _, match, _ = Phrase(text).excerpt(f"before {text} after")
        assert fold(match).split() == fold(text).split()


def folding(data):
    """A stored line that holds a phrase still holds it once it is folded."""
    before, _, text = data.decode(errors="ignore").partition("|")
    with suppress(UsageError):
        line = msgspec.json.encode(f"{before} {text} after")
        folded = json_search.folded_if_different(line) or line.lower()
        assert json_search.pattern(Phrase(text)).search(folded)


def host(data):
    name, _, origin = data.partition(b"\n")
    request = Request({"type": "http", "headers": [(b"host", name), (b"origin", origin)]})
    with suppress(HTTPException):
        Guard(None, [], False).check_host_and_origin(request)
        assert origin.lower().endswith(b"://" + name.lower())


def words(data):
    text = _text(data)
    assert not (found := parse_traceparent(text)) or is_run_id(found[0])
    glob(text)(text)
    media.decode_image(text)
    media.media_type(data)
    folder = paths.scope_folder(text)
    assert "/" not in folder and not folder.startswith(".") and len(folder.encode()) < 256
    paths.folder_scope(folder)


def address(data):
    with suppress(UsageError):
        Address(_text(data)).server()


def query(data):
    for route in routes.ROUTES.values():
        with suppress(UsageError):
            given = parse_qsl(data.decode(errors="replace"), keep_blank_values=True)
            parameters.parse(route.parameters, given)


def terminal(data):
    """Recorded text is shown, and never obeyed."""
    lines = render([Line(data.decode(errors="replace"))], width=40)
    assert all(char not in line for line in lines for char in "\x1b\x9b\x07\r\b")


def saved_settings(data):
    (path := Path("saved.toml")).write_bytes(data)
    with suppress(AfterlogError):
        settings_editor.save_command(path, "test", Command("make test", "Run the tests"))
        settings_editor.save_check(path, "safe", {"never": {"contains": "--force"}})


def pruned(data):
    """Whatever comes before it, a good entry is found."""
    Path(paths.STATE).write_bytes(data + b'{"type":"pruned","run":"good","until_us":7}\n')
    assert state.pruned_runs(Path())["good"] == 7


TARGETS = {
    "script": (
        script,
        [
            b"cd a && sudo X=1 bash -c 'pytest -q | tee log' || sed -i s/a/b/ f 2>&1 # done",
            b"cat > $(pwd)/a <<'END'\nb\nEND\nawait tools.exec_command({cmd: \"make\"})",
        ],
    ),
    "arguments": (arguments, [b"npm\0run\0dev\0--token\0h7Tq9zLp\0-c\0mysql -pa1b2 A_KEY='b c'"]),
    "output": (output, [b"9%\r\x1b[31mError\x1b[0m: no a.png\r\n  at f (a.js:1)\n\x1b]0;t\x07"]),
    "phrase": (phrase, ["Straße  café\n한글 ﬁ".encode()]),
    "folding": (folding, ["ǅ\\u00e9|of the  Straße\nsrc/a.py 한글".encode()]),
    "host": (host, [b"localhost:4318\nhttp://localhost:4318", b"[::1]\nhttps://[::1]"]),
    "words": (words, [b"00-%s-%s-01" % (b"a" * 32, b"b" * 16), b"data:image/png;base64,iVBORw0K"]),
    "address": (address, [b"clickhouse://me:p%40ss@[::1]:8123/db?secure=1"]),
    "query": (query, [b"limit=5&since=2h&status=ok", b"q=a+b&kind=tool"]),
    "terminal": (terminal, ["a \x1b[2J 日本\té\n".encode() * 9]),
    "saved-settings": (saved_settings, [sources.SETTINGS]),
    "state": (pruned, [b'{"type":"pruned","run":"a","until_us":1}\n{"type":"imp']),
}
