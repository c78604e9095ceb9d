import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import record, run_id, span, span_id, stored_bytes, write

from afterlog import Store
from afterlog.config.sections import Command
from afterlog.model.errors import AfterlogError
from afterlog.model.times import now
from afterlog.operations import settings_editor

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
RULE = {"after": {"does": "edit", "data": {"file.path": "*.py"}}, "must_follow": "test*"}
OWN = '# mine\n[mask]\nkeys = [ "pin" ]  # why\n\n[[check]]\nnever = "rm"\n\n[rules]\n# last'


def test_a_note_and_a_decision_are_stamped_claims(agent, store, store_path):
    write(store_path, span(1, "job", 0, 5), span(2, "step", 1, 2, parent=1))
    before = now()
    added = agent("annotate", run="1a", span=span_id(2), note=f"the key {SECRET} had expired")
    agent("decide", run="1a", decision="retry", reason="it was the network")
    note, decision = store.trace().events
    assert (note.type, note.span, note.data["claim"]) == ("annotation", span_id(2), True)
    assert decision.type == "agent.decision"
    said = {"decision": "retry", "reason": "it was the network"}
    assert decision.data == said | {"by": "agent", "claim": True}
    assert before <= note.ts_us <= decision.ts_us <= now()
    assert "had expired (by agent) claim=true" in agent.follow(added, "events")
    assert SECRET.encode() not in stored_bytes(store_path)
    assert store.scopes() == ["test"]


@pytest.mark.parametrize(
    "extra", [{"ms": 5}, {"duration": 5}, {"ts": "2020-01-01"}, {"claim": False}, {"note": " "}]
)
def test_a_note_takes_no_time_and_no_other_field(agent, store, store_path, extra):
    write(store_path, span(1, "job", 0, 5))
    agent("annotate", **{"run": "1a", "note": "slow"} | extra, fails=True)
    assert store.trace().events == []


@pytest.mark.parametrize(
    "records",
    [
        [span(1, "ended", 0, 5, status="error")],
        [span(1, "open", 0, None), span(2, "step", 1, 2, parent=1)],
        [span(1, "one root", 0, 5), span(2, "another", 6, 7)],
        [record("retry", 1), record("retry", 2)],
    ],
)
def test_notes_change_nothing_that_was_measured(agent, store, store_path, records):
    write(store_path, *records)
    before = store.run(), store.trace().spans, store.report(), store.why()
    agent("annotate", run="1a", note="later")
    agent("decide", run="1a", decision="later", span=store.trace().root.id)
    assert len([event for event in store.trace().events if event.data]) == 2
    assert (store.run(), store.trace().spans, store.report(), store.why()) == before


def test_with_recording_off_a_note_is_refused(store_path, monkeypatch):
    write(store_path, span(1, "job", 0, 5))
    monkeypatch.setenv("AFTERLOG", "0")
    with Store() as store, pytest.raises(AfterlogError, match="AFTERLOG=0"):
        store.annotate(run_id(1), "lost")


def test_a_saved_rule_is_checked_first_and_applies_at_once(agent, store_path):
    write(store_path, span(1, "deploy", 0, 5))
    assert "`never`" in agent("save_check", name="safe", rule={"nevre": "deploy"}, fails=True)
    assert not agent.toml.exists()
    agent("save_check", name="safe", rule={"never": "deploy"})
    assert "broken" in agent("check")
    assert "in place of" in agent("save_check", name="safe", rule={"max_time": "1m"})
    assert "Passed: 1 passed" in agent("check")
    assert b"max_time" not in stored_bytes(store_path)


def test_a_change_to_the_settings_needs_no_restart(agent, store_path):
    write(store_path, record("cut", 1, data={"at": 3}))
    assert "at=3" in agent("events")
    agent.toml.write_text('[events.cut]\ndisplay = "cut at frame {at}"')
    assert "cut at frame 3" in agent("events")
    agent.toml.write_text("[events")
    assert "afterlog.toml" in agent("events", fails=True)
    agent("save_command", name="test", command="true", intent="tests", fails=True)
    assert agent.toml.read_text() == "[events"


@pytest.mark.parametrize("command", [f"echo {SECRET}", "deploy --password hunter2"])
def test_a_command_with_a_secret_is_not_saved(agent, command):
    assert "secret" in agent("save_command", name="x", command=command, intent="ship", fails=True)
    assert not agent.toml.exists()
    named = 'API_KEY=${key} curl -H "Authorization: Bearer $API_TOKEN" --token "$T" localhost'
    agent("save_command", name="x", command=named, intent="ship")


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_saving_keeps_the_file_as_its_owner_wrote_it(tmp_path, bom, newline):
    real, link = tmp_path / "real.toml", tmp_path / "afterlog.toml"
    real.write_bytes((bom + OWN.replace("\n", newline)).encode())
    real.chmod(0o640)
    link.symlink_to(real)
    line = "echo \"漢\" \\\n  'two'"
    settings_editor.save_command(link, "a.b c", Command(line, "why"))
    settings_editor.save_check(link, "tested", RULE)
    text = real.read_bytes().decode()
    assert text.startswith(f"{bom}# mine")
    assert set(text.split(newline)) >= set((bom + OWN).split("\n"))
    assert text.count("\n") == text.count(newline)
    assert tomllib.loads(text.removeprefix(bom)) == tomllib.loads(OWN) | {
        "check": [{"never": "rm"}, {"name": "tested", **RULE}],
        "commands": {"a.b c": {"run": line, "intent": "why"}},
    }
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    "own",
    [
        '[commands.a]\nrun = "x"  # kept\nintent = "y"\ntimeout = 9',
        '[commands]\na = { run = "x", intent = "y" }  # kept',
        'commands = { a = { run = "x", intent = "y" } }  # kept\ncheck = [{ never = "x" }]',
        '[commands.a]\nrun = "x"  # kept\nintent = "y"\n[mask]\n[commands.z]\nrun="z"\nintent="z"',
    ],
)
def test_every_spelling_of_a_table_can_be_added_to(tmp_path, own):
    (path := tmp_path / "afterlog.toml").write_text(own)
    assert settings_editor.save_command(path, "a", Command("new", "y"))
    assert not settings_editor.save_command(path, "b", Command("other", "z"))
    settings_editor.save_check(path, "tested", RULE)
    saved = tomllib.loads(path.read_text())
    assert saved["commands"]["a"] == {"run": "new", "intent": "y"}
    assert saved["commands"]["b"] == {"run": "other", "intent": "z"}
    assert saved["check"][-1] == {"name": "tested", **RULE}
    assert "# kept" in path.read_text()


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ('commands.a.run = "x"\ncommands.a.intent = "y"\nmask.keys = ["pin"]\n', "by hand"),
        ('[mask]\rkeys = ["pin"]\r', "CR alone"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_left_alone(tmp_path, own, cause):
    (path := tmp_path / "afterlog.toml").write_text(own)
    with pytest.raises(AfterlogError, match=cause):
        settings_editor.save_command(path, "b", Command("other", "z"))
    assert path.read_bytes() == own.encode()


def test_saves_at_the_same_time_all_last(tmp_path):
    path, names = tmp_path / "afterlog.toml", [f"n{number}" for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda name: settings_editor.save_command(path, name, Command("x", "y")), names
            )
        )
    assert set(tomllib.loads(path.read_text())["commands"]) == set(names)


def test_an_agent_scores_a_run_and_finds_it_by_the_score(agent, store, store_path):
    write(store_path, span(1, "first", 0, 5), span(1, "second", 0, 5, run=2))
    agent("score", run="2", name="correct", value=0, comment="wrong file")
    agent("score", run="2", name="a=b", value=1, fails=True)
    assert store.run("2").scores == {"correct": 0}
    listed = agent("list_runs", where=["correct<1"])
    assert ("second" in listed, "first" in listed) == (True, False)
