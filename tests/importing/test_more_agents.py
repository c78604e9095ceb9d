"""What must hold for each of OpenCode, Copilot CLI, pi and Qwen Code."""

import random
from pathlib import Path

import pytest
from importing.more_transcripts import (
    Copilot,
    OpenCode,
    Pi,
    Qwen,
    busy_copilot,
    busy_opencode,
    busy_pi,
    busy_qwen,
    opencode_tool,
)
from importing.transcripts import everything, outline, totals
from support import stored_bytes

import afterlog
from afterlog.model.values import main_argument

each_agent = pytest.mark.parametrize("busy", [busy_opencode, busy_copilot, busy_pi, busy_qwen])


def steps_of(session):
    return session.messages if hasattr(session, "messages") else session.rows


@each_agent
def test_a_session_that_grows_reads_like_the_whole(busy, store, store_path):
    session = busy()
    steps = steps_of(session)
    whole, steps[:] = list(steps), []
    for step in whole:
        steps.append(step)
        session.save()
        assert store.import_files().problems == []
    with afterlog.Store(store_path.with_name("clean")) as clean:
        clean.import_files()
        assert outline(store) == outline(clean)
        assert totals(store.runs()) == totals(clean.runs())
        inputs = [[span.data.get("input") for span in one.trace().spans] for one in (store, clean)]
        assert inputs[0] == inputs[1]


@each_agent
def test_delete_redact_and_import_again(busy, store):
    busy("Fix the quince").save()
    store.import_files()
    before = everything(store)
    store.delete(store.run().id)
    assert (store.import_files().runs, b"quince" in stored_bytes(store.path)) == (set(), False)
    store.import_files(again=True)
    assert everything(store) == before
    store.redact(["the quince"])
    store.import_files(again=True)
    assert b"quince" not in stored_bytes(store.path)
    assert totals(store.runs()) == totals([run for run, _, _ in before.values()])


@each_agent
def test_what_was_deleted_stays_so_when_the_session_grows(busy, store):
    session = busy("Fix the quince")
    (path := session.save()).with_name("workspace.yaml").write_text("name: A quince to mend")
    store.import_files(path)
    store.delete(store.run().id)
    session.user(10**8, "Later").save()
    store.import_files()
    assert (store.run().model_calls, b"quince" in stored_bytes(store.path)) == (0, False)
    assert b"Later" in stored_bytes(store.path)


@each_agent
def test_each_session_gets_its_own_projects_settings(busy, store, tmp_path):
    for name, settings in {"private": "[mask]\ncontent = false", "bad": "[", "open": ""}.items():
        (project := tmp_path / name).mkdir()
        (project / "afterlog.toml").write_text(settings)
        busy(f"Fix the {name} quince", session=f"ses_{name}", cwd=project).save()
    assert len(store.import_files().problems) == 1
    assert {run.scope for run in store.runs()} == {"private", "open"}
    assert b"private quince" not in stored_bytes(store.path)
    (tmp_path / "bad" / "afterlog.toml").write_text("")
    assert len(store.import_files().runs) == 1


@each_agent
def test_a_projects_store_takes_only_its_sessions(busy):
    busy("Theirs", session="ses_1").save()
    busy("Ours", session="ses_2", cwd=Path.cwd()).save()
    with afterlog.Store(Path.cwd() / ".afterlog") as own:
        assert own.import_files().elsewhere == 1
        assert [run.name for run in own.runs()] == ["Ours"]


def damage(value, chance):
    """Replace one value, at any depth, with one of another type."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if value[key] and isinstance(value[key], dict | list) and chance.random() < 0.85:
        damage(value[key], chance)
    else:
        value[key] = chance.choice([None, "", "x", -1, 1e300, True, [], {}, [None], {"a": 1}])


@pytest.mark.parametrize("busy", [busy_copilot, busy_pi, busy_qwen])
def test_a_damaged_row_costs_only_itself(busy, store):
    chance = random.Random(1)
    for number in range(25):
        session = busy(session=f"session-{number}")
        damage(chance.choice(session.rows[2:]), chance)
        session.save()
    assert store.import_files().problems == []
    assert len(store.runs(limit=50)) == 25


def opencode_edit(tool, arguments):
    edit = opencode_tool(3, 4, tool, arguments, output="ok")
    return OpenCode().user(1, "Go").reply(2, 4, edit).reply(5, 6, "Done")


def copilot_edit(tool, arguments):
    session = Copilot().user(1, "Go").use(3, "c1", tool, **arguments)
    return session.result(4, "c1", "ok").reply(6, "Done")


def pi_edit(tool, arguments):
    return Pi().user(1, "Go").use(3, tool, **arguments).result(4, "ok", tool).reply(6, "Done")


def qwen_edit(tool, arguments):
    session = Qwen().user(1, "Go").use(3, "c1", tool, **arguments)
    return session.result(4, "c1", tool, output="ok").reply(6, "Done")


@pytest.mark.parametrize(
    ("session", "tool", "arguments"),
    [
        (opencode_edit, "multiedit", {"edits": [], "filePath": "shop.py"}),
        (copilot_edit, "create", {"file_text": "x = 1", "path": "shop.py"}),
        (pi_edit, "write", {"content": "x = 1", "path": "shop.py"}),
        (qwen_edit, "edit", {"old_string": "x", "file_path": "shop.py"}),
    ],
)
def test_why_knows_each_agents_edits(session, tool, arguments, store, cli):
    store.import_files(session(tool, arguments).save())
    assert "unverified-edits" in str(cli.json("why"))
    assert main_argument(store.trace().spans[3].data) == "shop.py"
