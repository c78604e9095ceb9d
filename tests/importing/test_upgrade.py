"""What the first release stored gains from today's readers, at the next import."""

import shutil
from pathlib import Path

import pytest
from importing import old_sessions as old
from importing.transcripts import Claude, append, encode, everything, spans, totals
from support import run_id, span, stored_bytes, write

import afterlog
from afterlog.config.settings import Settings
from afterlog.importing.importer import Importer
from afterlog.model.scopes import project_key
from afterlog.storage import removal


@pytest.fixture(autouse=True)
def files(store_path):
    return old.restore(store_path)


def test_runs_become_what_a_first_import_would_make(store, store_path, files):
    assert store.run(old.PLANNER).name == "Implement the following plan:"
    result = store.import_files("sessions")
    with afterlog.Store(Path("fresh").absolute()) as fresh:
        fresh.import_files("sessions")
        upgraded, expected = everything(store), everything(fresh)
    for session in (old.PLAN, old.PLANNER, old.DELEGATING, old.CODEX):
        run = store.run(session).id
        assert upgraded[run] == expected[run]
        assert run in result.upgraded
    assert [store.run(id).name for id in (old.PLAN, old.PLANNER)] == ["Add coupons", "Make a plan"]
    assert [call.status for call in spans(store, "tool", old.CODEX)] == ["error", "ok"]
    before = stored_bytes(store_path / "traces")
    again = store.import_files("sessions")
    assert (again.runs, again.unchanged) == (set(), len(files))
    assert stored_bytes(store_path / "traces") == before


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_worktrees_runs_join_their_project_with_their_hooks(store, store_path, on_disk):
    assert store.run(old.WORKTREE).scope == "2"
    store.import_files(*["sessions"] * on_disk)
    run = store.run(old.WORKTREE)
    assert (run.scope, run.tool_calls, run.model_calls) == ("shop", 1, 2)
    assert spans(store, "tool", run.id)[0].origin == "hook"
    assert sorted(path.name[:4] for path in (store_path / "traces").iterdir()) == ["revi", "shop"]


def test_a_programs_runs_join_by_the_worktrees_that_the_repository_has(store, store_path):
    worktree, link = Path("../feature").resolve(), Path(".git/worktrees/feature").resolve()
    for folder in (worktree, link):
        folder.mkdir(parents=True)
    (worktree / ".git").write_text(f"gitdir: {link}\n")
    (link / "gitdir").write_text(f"{worktree}/.git\n")
    write(store_path, span(1, "job", 0, 1), scope=project_key(str(worktree)))
    store.import_files()
    assert store.run(run_id(1)).scope == "project"


def test_a_run_keeps_the_scope_that_it_was_given(store):
    store.import_files("sessions", scope="other")
    run = store.run(old.NAMED)
    assert (run.scope, run.name) == ("review", "Add coupons")


def test_nothing_comes_back_that_was_kept_out(store, store_path, cli):
    store.delete(old.NAMED)
    store.redact(["A field"])
    shutil.rmtree(next(store_path.glob("traces/2@*")))
    output = cli("import", "sessions").stdout
    assert "Did not update 1 run (sealed, or stored under other privacy settings)." in output
    for text in (old.SECRET, "A private", "A field", old.NAMED, old.WORKTREE, old.CLEARED):
        assert text.encode() not in stored_bytes(store_path / "traces"), text
    assert len(store.runs()) == 6
    assert spans(store, "model", old.SHAPE)[0].data["branch"] == "main"


def test_content_is_not_lost_to_a_setting_of_the_moment(store_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    with afterlog.Store(store_path) as store:
        store.import_files("sessions")
        assert spans(store, "tool", old.NAMED)[0].data["output"] == "a.py"


def test_a_digest_that_was_kept_still_verifies(store):
    digest = store.verify(seal=True).digest
    result = store.import_files("sessions")
    assert (result.upgraded, len(result.not_upgraded)) == (set(), 8)
    assert store.verify(digest=digest).ok


def test_copies_do_not_replace_what_came_from_a_subagents_file_that_is_gone(store, files):
    before = totals([store.run(old.DELEGATING)])
    files["agent"].unlink()
    store.import_files("sessions")
    assert totals([store.run(old.DELEGATING)]) == before
    assert spans(store, "model", old.DELEGATING)[1].data["output"] == "Let me look"
    assert not store.run(old.DELEGATING).lower_bound


def test_a_hook_adds_new_turns_and_leaves_the_rest_to_the_next_import(store, files):
    more = Claude(old.PLANNER).user(60, "More", uuid="u9").reply(61, "m9", "Done", "end_turn")
    append(files["planner"], b"".join(encode(more.rows)))
    assert not Importer(Settings.load()).run([files["planner"]]).upgraded
    assert store.run(old.PLANNER).id in store.import_files("sessions").upgraded
    assert (store.run(old.PLANNER).name, store.run(old.PLANNER).model_calls) == ("Make a plan", 3)


def test_an_upgrade_that_is_interrupted_is_finished_by_the_next(store, monkeypatch):
    store.import_files()
    calls = totals(store.runs())["model_calls"]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(removal, "replace", lambda *arguments: 1 / 0)
        store.import_files("sessions")
    assert totals(store.runs())["model_calls"] == calls
    store.import_files("sessions")
    assert store.run(old.PLANNER).name == "Make a plan"
    assert totals(store.runs())["model_calls"] == calls
