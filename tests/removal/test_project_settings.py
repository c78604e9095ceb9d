"""Each imported session gets the privacy settings of the project that it began in."""

from pathlib import Path

import pytest
from importing.transcripts import Claude, Codex
from removal.leaks import holders

import afterlog

PATTERN = "[mask]\npatterns = { ticket = 'TCK-\\d+' }"


@pytest.fixture
def project(tmp_path):
    def make(name, settings=None, inside=""):
        (folder := tmp_path / name).mkdir()
        if settings:
            (folder / "afterlog.toml").write_text(settings)
        cwd, sessions = str(folder / inside), Path.home() / ".claude/projects" / name
        Claude(name, cwd).user(0, f"TCK-1 of {name}").save(sessions / f"{name}.jsonl")
        helper = Claude(name, "/tmp", agent="a1").user(1, f"TCK-2 of {name}")
        helper.save(sessions / name / "subagents/agent-a1.jsonl")
        return folder

    return make


@pytest.mark.parametrize("started_in", ["home", "masked", "empty"])
def test_wherever_the_import_starts(cli, store_path, tmp_path, project, started_in):
    project("masked", PATTERN, inside="deleted/worktree")
    project("empty", "[mask]\ncontent = false")
    project("plain")
    thread = Codex(cwd=str(tmp_path / "masked")).turn(0, "t", "TCK-3 of masked").answer(1)
    thread.save(Path.home() / ".codex/sessions")
    assert "Imported 4 runs" in cli("import", cwd=tmp_path / started_in).stdout
    texts = [f"TCK-{n} of {name}" for n in (1, 2, 3) for name in ("masked", "empty", "plain")]
    stored = [text for text in texts if holders(text, store_path)]
    assert stored == ["TCK-1 of plain", "TCK-2 of plain"]
    assert holders("[masked: ticket] of masked", store_path)


def test_a_named_file_gets_the_working_folders_masks_too(cli, store_path, project):
    project("other", "[mask]\npatterns = { word = 'other' }")
    Path("afterlog.toml").write_text(PATTERN)
    cli("import", Path.home() / ".claude/projects/other/other.jsonl")
    assert cli.json("runs")[0]["name"] == "[masked: ticket] of [masked: word]"


def test_a_session_waits_until_its_projects_settings_are_mended(cli, store, store_path, project):
    settings = project("broken", "[mask") / "afterlog.toml"
    project("plain")
    assert str(settings) in cli("import", code=1).stderr
    assert [run.scope for run in store.runs()] == ["plain"]
    settings.write_text(PATTERN)
    cli("import")
    assert store.runs(scope="broken")[0].name == "[masked: ticket] of broken"


def test_watching_follows_the_settings_as_they_change(store_path, project):
    settings = project("broken", "[mask") / "afterlog.toml"
    with afterlog.Store() as store:
        results = store.watch_files()
        assert len(next(results).problems) == 2
        settings.write_text(PATTERN)
        assert next(results).runs
        project("later", PATTERN)
        assert next(results).runs
    assert holders("TCK-", store_path) == []
