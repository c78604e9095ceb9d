import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from importing.transcripts import Claude, append, busy_claude, busy_codex, busy_gemini, encode, save
from support import AFTERLOG

from afterlog.cli.commands import import_
from afterlog.cli.main import cli as group


def install(claude="~/.claude", codex="~/.codex", gemini="~"):
    claude, codex, gemini = (Path(one).expanduser() for one in (claude, codex, gemini))
    busy_claude().save(claude / "projects/-code-shop/s.jsonl")
    busy_codex().save(codex / "sessions/2026/12/01")
    save(gemini / ".gemini/tmp/shop/chats/session-1.jsonl", busy_gemini())
    save(gemini / ".gemini/tmp/shop/logs.json", [[]])
    (claude / "projects/-code-shop/empty.jsonl").touch()


def test_with_no_path_it_finds_all_three_agents(cli):
    install()
    done = cli("import")
    assert done.stdout.startswith(
        "Imported 3 runs from 1 Claude Code file, 1 Codex file, 1 Gemini CLI file"
    )
    assert done.stderr == ""
    assert "(3 files unchanged)" in cli("import").stdout


def test_the_agents_own_variables_move_their_folders(cli, monkeypatch):
    folders = {"CLAUDE_CONFIG_DIR": "é", "CODEX_HOME": "b", "GEMINI_CLI_HOME": "c"}
    install(*folders.values())
    assert "No transcripts in " in cli("import").stderr
    for name, folder in folders.items():
        monkeypatch.setenv(name, folder)
    assert len(cli.json("import")[0]["runs"]) == 3


def test_a_projects_store_takes_only_its_own_sessions(cli, monkeypatch):
    monkeypatch.delenv("AFTERLOG_DIR")
    projects = Path.home() / ".claude/projects"
    Path(".git").mkdir()
    Claude("ours", Path.cwd() / "src").user(0, "Ours").save(projects / "a/s.jsonl")
    theirs = Claude("theirs", f"{Path.cwd()}-2").user(0, "Theirs").save(projects / "b/s.jsonl")
    cli("init")
    for _ in range(2):
        assert "Left out 1 file of other projects" in cli("import").stdout
    assert [(run["name"], run["scope"]) for run in cli.json("runs")] == [("Ours", "project")]
    cli("import", theirs)
    assert len(cli.json("runs")) == 2


@pytest.mark.parametrize(("layout", "stem"), [("month", "2026-12"), ("run", None)])
def test_a_run_goes_to_its_first_month_or_its_own_pair(cli, store_path, monkeypatch, layout, stem):
    monkeypatch.setenv("AFTERLOG_LAYOUT", layout)
    cli("import", Claude().user(0, "Go").user(40 * 86_400, "On").save(), "--scope", "../mine")
    (run,) = cli.json("runs")
    (file,) = store_path.glob("traces/*/*.ndjson")
    assert (run["scope"], file.name) == ("../mine", f"{stem or run['id']}.000.ndjson")


def test_bad_files_are_named_and_the_rest_imported(cli):
    good = busy_claude().save("all/good.jsonl")
    Path("all/other.jsonl").write_text('{"hello": 1}\n')
    Path("all/wide.jsonl").write_text(good.read_text(), "utf-16")
    Path("all/mac.jsonl").write_text(good.read_text().replace("\n", "\r"))
    Path("all/cut.jsonl.zst").write_bytes(b"not packed")
    Path("all/notes.txt").write_text("of no interest")
    os.mkfifo("all/pipe.jsonl")
    done = cli("import", "all", "missing.jsonl", code=1)
    causes = dict(line.rpartition("/")[2].split(": ", 1) for line in done.stderr.splitlines())
    assert "zstd" in causes.pop("cut.jsonl.zst")
    assert causes == {
        "other.jsonl": "not in a format that afterlog recognises",
        "wide.jsonl": "the text is UTF-16; save it as UTF-8",
        "mac.jsonl": "its lines end in CR alone; save it with LF or CRLF",
        "missing.jsonl": "No such file or directory",
    }
    assert done.stdout.startswith("Imported 1 run from 1 Claude Code file")


def test_a_folder_with_nothing_to_import_is_a_failure(cli):
    assert "nothing that afterlog can import" in cli("import", ".", code=1).stderr


def test_a_store_is_no_source_for_itself(cli, store_path):
    cli("import", busy_claude().save())
    (result,) = cli.json("import", store_path.parent)
    assert (result["files"], result["problems"]) == ({}, [])
    refused = cli("import", *store_path.glob("traces/*/*.ndjson"), code=1)
    assert "this store's own files" in refused.stderr


def test_progress_is_drawn_on_a_terminal_and_then_erased(monkeypatch, capsys):
    monkeypatch.setattr(import_, "_REDRAW_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    session = busy_claude()
    for at in (70, 80, 90):
        session.user(at, "x" * 1_100_000).done(at + 1)
    group.main(["import", str(session.save())], standalone_mode=False)
    printed = capsys.readouterr()
    assert "Importing ━" in printed.err
    assert printed.err.endswith("\r\x1b[K")
    assert printed.out.startswith("Imported 1 run")


def test_watch_follows_new_files_and_new_lines(store):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([AFTERLOG, "import", "--watch"], **pipes) as watcher:
        try:
            assert "Watching" in watcher.stderr.readline()
            session = Claude().user(0, "Go")
            path = Path.home() / ".claude/projects/new/s.jsonl"
            path.parent.mkdir(parents=True)
            session.save().rename(path)
            assert watcher.stdout.readline().startswith("Imported 1 run")
            assert store.run().status == "unfinished"
            append(path, encode(session.reply(1, "m", "Done", "end_turn").rows)[-1])
            assert watcher.stdout.readline().startswith("Imported 1 run")
            assert store.run().status == "ok"
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.wait() == 0
