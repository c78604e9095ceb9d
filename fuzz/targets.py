"""What is fuzzed. A target takes any bytes, and raises only if afterlog did something wrong.

Each works in the current folder, which must also be the home and hold the store.
"""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import sources
import texts
from integrations import model_server as mock
from integrations import other_replies as other

import afterlog
from afterlog.config.settings import Privacy, Settings
from afterlog.formats.agents.jsonc import Document
from afterlog.formats.base import FormatError
from afterlog.formats.model_apis.routes import read_request
from afterlog.formats.source import Source
from afterlog.importing import registry
from afterlog.importing.hooks import install
from afterlog.importing.hooks.receive import parse_payload, receive
from afterlog.importing.writer import ImportWriter
from afterlog.integrations.exchange import Exchanges
from afterlog.model import times
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.ids import is_run_id
from afterlog.operations.store import Store
from afterlog.recording.command.notes import Notes
from afterlog.storage import lines, paths, seals
from afterlog.storage.content import Resolver, content_in
from afterlog.storage.masking.masker import masker_for

GOOD = b'{"v":1,"ts":"2027-01-02T08:45:01.120000Z","type":"good","id":"0123456789abcdef"}'


def read_lines(data):
    """Whatever comes before it, on its own line or on the same one, a good record is found."""
    for glue in (b"\n", b""):
        blocks = lines.blocks(BytesIO(data + glue + GOOD + b"\n"))
        found = [line for _, block in blocks for line in lines.parse(block)[0]]
        assert lines.to_dict(found[-1])["type"] == "good"
    for line in found:
        lines.to_dict(line)


def read_store(data):
    """Any bytes as both files of a pair, through the index."""
    shutil.rmtree("other", ignore_errors=True)
    Path("other/traces/a").mkdir(parents=True)
    for suffix in (paths.EVENTS_SUFFIX, paths.CONTENT_SUFFIX):
        Path(f"other/traces/a/b{suffix}").write_bytes(data)
    with Store("other") as store:
        for run in store.runs():
            if is_run_id(run.id):
                store.trace(run.id, content=True)
                list(store.export(run.id))
        list(store.events())
        store.doctor()


def resolve_content(data):
    held = {}
    for line in data.split(b"\n"):
        if found := content_in(line):
            held[found[0]] = line[found[1] :]
    for _, record in lines.parse(data)[0]:
        Resolver(held.get).resolve(record.data)


def verify_seals(data):
    """A pair that holds can be sealed, and then still holds."""
    events = Path("pair.ndjson")
    events.write_bytes(data)
    if not (verdict := seals.verify(events)).problem:
        digest = seals.seal([verdict])
        assert not (after := seals.verify(events)).problem and seals.includes([after], digest)


def mask(data):
    """The quick scan of an encoded line misses nothing that the rules would mask."""
    masker = masker_for(Privacy())
    masker.binary(data)
    text = data.decode(errors="ignore")
    line = json.dumps(text, ensure_ascii=False).encode()
    assert masker.text(text) == text or masker.may_change(line)


def time_words(data):
    text = data.decode(errors="surrogateescape")
    for parse in (times.parse_age, times.parse_time):
        with suppress(UsageError):
            assert abs(parse(text)) < 2**63
    with suppress(ValueError):
        times.format_timestamp(times.parse_timestamp(text))


def settings(data):
    Path("afterlog.toml").write_bytes(data)
    with Store("nothing") as store:
        store.doctor()
    Path("afterlog.toml").unlink()


def notes(data):
    recorder = afterlog.Recorder()
    with recorder.span("command") as span:
        reader = Notes(span)
        Path(reader.path).write_bytes(data)
        reader.finish()
    assert not recorder.dropped
    _all_can_be_read()


def read_format(module, data):
    """A bad line costs only itself, so nothing but a FormatError may stop the reading."""
    path = Path("source.jsonl").absolute()
    path.write_bytes(data)
    form = registry.load_format(module)
    form.recognises(path, data)
    with suppress(FormatError):
        ImportWriter(Settings.load()).write(form.read(Source(path)))
    _all_can_be_read()


def otlp(encoding, data):
    with suppress(UsageError), Store() as store:
        store.receive_otlp(data, encoding)
    _all_can_be_read()


def sent(data):
    with suppress(UsageError), Store() as store:
        store.receive(data)
    _all_can_be_read()


def model_call(path, data):
    """The first line is a request, and the rest its reply."""
    body, _, reply = data.partition(b"\n")
    recorder = afterlog.Recorder()
    if request := read_request("POST", f"http://localhost{path}", {}, body):
        exchange = Exchanges().begin(request, recorder)
        exchange.on_response(200, {})
        exchange.on_chunk(reply)
        exchange.on_end()
    assert not recorder.dropped and not afterlog.current().sink.dropped
    _all_can_be_read()


def _model_calls(whole, stream):
    request = b'{"model":"m","messages":[{"role":"user"}],"input":"Hi","contents":[],"tools":[{}]}'
    return [request + b"\n" + reply for reply in (json.dumps(whole).encode(), b"".join(stream))]


def hook(data):
    """The end of a turn is left out, since it forks, and reads any file that the payload names."""
    try:
        _, payload = parse_payload(data, None)
    except ValueError:
        return
    kind = payload.event_kind() or ""
    if not (kind.startswith(("turn", "session")) or payload.transcript_path):
        receive(data, None, times.now())
        _all_can_be_read()


def agent_settings(data):
    """Putting the hooks in gives JSON that has all its other keys, and they come out again."""
    path = Path(".claude/settings.json")
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    try:
        change = install.plan_install("claude-code")
    except AfterlogError:
        return
    before, after = (Document(text).value() for text in (change.before, change.after))
    assert repr(after | {"hooks": 0}) == repr(before | {"hooks": 0})
    path.write_bytes(change.after.encode())
    assert "afterlog hook" not in repr(
        Document(install.plan_uninstall("claude-code").after).value()
    )


def _all_can_be_read():
    store = Path(os.environ["AFTERLOG_DIR"])
    for name, _ in paths.pair_files(store):
        written = (file := store / paths.TRACES / name).read_bytes()
        os.truncate(file, 0)
        assert not lines.parse(written)[1], written


def _sealed():
    with tempfile.TemporaryDirectory() as folder:
        (events := Path(folder, "sample.ndjson")).write_bytes(GOOD + b"\n")
        for _ in range(2):
            seals.seal([seals.verify(events)])
        return events.read_bytes()


_FILES = sources.files()
_MODEL_CALLS = {
    "/chat/completions": (mock.chat(tool=True), map(mock.encode, mock.chat_events(tool=True))),
    "/responses": (mock.response(tool=True), map(mock.encode, mock.response_events(tool=True))),
    "/v1/messages": (mock.message(tool=True), map(mock.encode, mock.message_events(tool=True))),
    "/models/m:generateContent": (other.gemini(), map(mock.encode, other.gemini_events(tool=True))),
    "/model/m/converse": (
        other.converse(tool=True),
        other.converse_stream(other.converse_events(tool=True)).chunks,
    ),
    "/api/chat": (other.ollama(), other.json_lines(other.ollama_events(tool=True)).chunks),
    "/embeddings": (other.embeddings(), []),
}
TARGETS = {
    "lines": (read_lines, [GOOD[:50] + GOOD, GOOD + b"\r\n" + GOOD]),
    "store": (read_store, _FILES["native"]),
    "content": (resolve_content, _FILES["native"]),
    "seals": (verify_seals, [_sealed()]),
    "mask": (mask, [b'password="h7Tq9zLp" --token x1 ://u:pw@h', b"Bearer 01\nCookie: a=1234"]),
    "times": (time_words, [b"1h30m", b"2 days ago", b"last week", b"2027-01-02T08:45:01.5+02:00"]),
    "settings": (settings, [sources.SETTINGS]),
    "notes": (notes, [sources.NOTES]),
    **{module: (partial(read_format, module), seeds) for module, seeds in _FILES.items()},
    "json-body": (partial(otlp, "json"), _FILES["otlp"]),
    "protobuf-body": (partial(otlp, "protobuf"), [sources.as_protobuf(*_FILES["otlp"])]),
    "sent": (sent, [b"".join(sources.SENT)]),
    "hook": (hook, sources.hook_payloads()),
    "agent-settings": (agent_settings, [sources.AGENT_SETTINGS]),
    **{
        "api" + path.replace("/", "-"): (partial(model_call, path), _model_calls(*replies))
        for path, replies in _MODEL_CALLS.items()
    },
    **texts.TARGETS,
}
"""By name, each target and the inputs that it starts from."""
