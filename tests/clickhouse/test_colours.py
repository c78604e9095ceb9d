"""A search finds text that a terminal's colour codes split, on both engines."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import json
from support import span, write

from afterlog.index import json_search
from afterlog.model.colours import without_colours
from afterlog.model.records import Artifact
from afterlog.model.values import Binary

LINE = "DATABASE_HOST=db.internal port 5432"


def coloured():
    Path(".env").write_text(f"{LINE}\n")
    command = ["grep", "--color=always", "-n", "-e", "HOST", "-e", " port ", ".env"]
    return {
        "grep": subprocess.check_output(command, text=True),
        "tput": LINE.replace("HOST", "\x1b[1;38:5:196mHOST\x1b(B\x1b[m"),
        "link": LINE.replace("db", "\x1b]8;;https://example.com/\x1b\\db\x1b]8;;\x07"),
    }


@pytest.mark.parametrize("engine", ["local", "database", "pushed by the first release"])
def test_coloured_text_is_found_wherever_it_is_stored(store, team, url, monkeypatch, engine):
    padding = "Ünicode and more.\n" * 600
    for run, text in enumerate(coloured().values(), 1):
        assert LINE not in text
        write(store.path, span(1, "short", 0, 1, run=run, data={"output": text}))
        write(store.path, span(2, "long", 0, 1, run=run, data={"output": padding + text}))
        artifact = Artifact("log", "bytes", Binary(text.encode()))
        write(store.path, span(3, "bytes", 0, 1, run=run, artifacts=[artifact]))
    with monkeypatch.context() as patch:
        if engine == "pushed by the first release":
            patch.setattr(json_search, "_COLOURS", json_search.re.compile(b"(?!)()"))
        store.push(url)
    searched = store if engine == "local" else team
    assert [hit.match for hit in searched.search(LINE.lower())] == [LINE] * 9
    assert len(searched.search("196mHOST\x1b(B")) == 3  # the codes themselves can still be found


PIECES = ["\x1b", "\x1b[", "\x1b]8;", "\x07", "\\", "\\u001b[", "(B", "31", ";", "m", "K", "a", '"']


@given(st.lists(st.sampled_from([*PIECES, "\x1b[0m", "\x1b\\", "\n"])).map("".join))
def test_the_index_drops_the_codes_that_the_search_does(text):
    forms = dict.fromkeys([text, without_colours(text)])
    assert json_search.folded(json.encode(text)) == b"".join(map(json.encode, forms)).lower()
