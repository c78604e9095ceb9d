"""A replay in a copy keeps out of the original folder."""

import json
from pathlib import Path

import pytest
from integrations import model_server as mock
from integrations.apis import MESSAGES
from replay.programs import ask, calls, says

import afterlog
from afterlog.replaying.folders import Move


@pytest.mark.parametrize(
    ("text", "rewritten"),
    [
        ("cd /srv/app && ls /srv/app/a. '/srv/app'", "cd /new && ls /new/a. '/new'"),
        (r"a\n/srv/app file:///srv/app cc -I/srv/app", r"a\n/new file:///new cc -I/new"),
        (r"\/srv\/app\/a", r"\/new\/a"),
        ("cat ../srv/app/a", "cat /new/a"),
        ("/srv/app2 /srv/app-b /srv/app.bak /old/srv/app", None),
    ],
)
def test_each_spelling_of_the_folder_and_no_other_path(text, rewritten):
    assert Move("/srv/app", "/new").rewrite(text) == (rewritten or text)


def test_a_folder_with_a_space_or_an_accent_under_the_home_folder():
    old = f"{Path.home()}/my café"
    move = Move(old, "/new")
    for path in (old, old.replace(" ", "\\ "), "~/my café", "$HOME/my café"):
        assert move.rewrite(f"{path}/a") == "/new/a"
    for path in (old, old.replace(" ", "\\ ")):
        assert move.rewrite(json.dumps(path)) == '"/new"'


def test_the_whole_repository_moves_with_a_folder_in_it(tmp_path):
    (tmp_path / ".git").mkdir()
    assert Move("/srv/app/web", f"{tmp_path}/web").rewrite("/srv/app/api") == f"{tmp_path}/api"


def write(path):
    Path(path).write_text("edited")
    return f"wrote {path}"


@pytest.mark.parametrize("copy", ["copy", "project2", "project/inside", "."])
def test_a_tool_edits_the_copy(record, tmp_path, monkeypatch, copy):
    def job(server):
        return ask(server, f"Edit a in {Path.cwd()}", tool=write)

    file = Path.cwd() / "a"
    server, run = record(job, calls({"path": str(file)}), says(f"Edited {file}."))
    file.unlink()
    (tmp_path / copy).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / copy)
    with afterlog.replay(run, strict=True):
        assert job(server) == f"Edited {Path.cwd()}/a."
    assert Path("a").read_text() == "edited" and not file.exists()


def test_a_path_that_came_in_pieces_and_signed_thinking(record, tmp_path, monkeypatch):
    def job(server):
        with MESSAGES.resource(server).stream(**MESSAGES.request) as events:
            thought, call = events.get_final_message().content
        return thought.thinking, call.input

    old = str(Path.cwd())
    thinking = {"type": "thinking", "thinking": old, "signature": "c2ln"}
    letters = json.dumps({"path": f"{old}/a"}).replace("/", "\\/")
    start, *_, stop, end = mock.message_events()
    block = {"type": "content_block_start", "index": 1}
    delta = {"type": "content_block_delta", "index": 1}
    events = [
        *(start, block | {"index": 0, "content_block": thinking}),
        block | {"content_block": mock.MESSAGE_CALL | {"input": {}}},
        *(delta | {"delta": {"type": "input_json_delta", "partial_json": c}} for c in letters),
        *(stop, end),
    ]
    server, run = record(job, events)
    monkeypatch.chdir(tmp_path / "home")
    with afterlog.replay(run):
        assert job(server) == (old, {"path": f"{tmp_path}/home/a"})


def test_a_copy_whose_name_a_shell_would_split_is_refused(record, tmp_path, monkeypatch):
    """`rm -r project copy/build` would remove the original."""
    reply = calls({"path": f"{Path.cwd()}/a"})
    server, run = record(lambda server: ask(server, "Edit", tool=write), reply, says("Done"))
    (tmp_path / "project copy").mkdir()
    monkeypatch.chdir(tmp_path / "project copy")
    with pytest.raises(afterlog.ReplayMismatch, match="Rename this folder"), afterlog.replay(run):
        ask(server, "Edit", tool=pytest.fail)


def test_a_field_of_the_programs_own_is_not_taken_for_its_folder(record):
    def job(server):
        with afterlog.span("work", cwd="/srv/app"):
            return ask(server, "Where?")

    server, run = record(job, says("In /srv/app"))
    with afterlog.replay(run):
        assert job(server) == "In /srv/app"
