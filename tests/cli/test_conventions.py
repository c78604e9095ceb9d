"""What every command has in common. A new command is held to it without being listed here."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from support import AFTERLOG, span, span_id, write

from afterlog.cli.main import cli as group
from afterlog.cli.output import runnable

CONTEXT = click.Context(group)
COMMANDS = {name: group.get_command(CONTEXT, name) for name in group.list_commands(CONTEXT)}
LISTS = ["runs", "events", "search step", "sql", "cost", "why", "report --scopes", "doctor"]
QUERY = "SELECT id FROM runs"


def invoke(words, code=0):
    argv = shlex.split(f"{words} '{QUERY}'" if words == "sql" else words)
    result = CliRunner().invoke(group, argv, prog_name="afterlog", catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def options(name):
    return {flag: one for one in COMMANDS[name].params for flag in one.opts if flag[0] == "-"}


@pytest.fixture
def recorded(store_path):
    for run, scope in ((1, "app"), (2, "lib"), (3, "$(touch pwned)")):
        root = span(1, f"step {run}", run, 9, run=run, status="error", data={"agent": "ada"})
        call = span(2, "chat", run, 5, run=run, parent=1, kind="model")
        write(store_path, root, call, scope=scope)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(name):
    text = invoke(f"{name} -h").stdout
    examples = re.search(r"Examples?:\n((?: {4}.*\n)+)", text)[1].splitlines()
    for words in map(shlex.split, examples):
        own = words[words.index("afterlog") + 1 :] if words[0] == "afterlog" else [name]
        own = own[: next((n for n, word in enumerate(own) if word in "<>|"), len(own))]
        assert own[0] == name
        COMMANDS[name].make_context(name, own[1:])


@pytest.mark.parametrize("name", COMMANDS)
def test_options_are_spelled_alike(name):
    flags = options(name)
    assert "--store" in flags and all(one.help.endswith(".") for one in flags.values())
    assert ("--since" in flags) == ("--until" in flags)
    assert "--since" not in flags or {"--scope", "--agent", "--host", "--json"} <= set(flags)
    # These pass on another's output, print nothing, or speak a format of their own.
    assert ("--json" in flags) != (
        name in ("run", "replay", "emit", "hook", "export", "serve", "mcp")
    )
    if any(one.name == "run" and not one.required for one in COMMANDS[name].params):
        assert "--run" in flags


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"hook"}))
def test_bad_usage_exits_2_and_points_at_the_help(name):
    result = invoke(f"{name} --no-such-option", code=2)
    assert result.stdout == "" and result.stderr.startswith("afterlog: ")
    assert result.stderr.endswith(f"afterlog {name} --help\n")


@pytest.mark.parametrize("words", [*LISTS, "report", "report --rules"])
def test_an_empty_list_is_no_error_and_names_the_store(words, store_path):
    words = f"sql '{QUERY}'" if words == "sql" else words
    narrowed = " --since 1d" if words in ("why", "report") else ""
    result = invoke(f"{words}{narrowed} --json")
    assert result.stdout == "" and str(store_path) in result.stderr
    assert str(store_path) in invoke(words + narrowed).stderr


@pytest.mark.parametrize("name", [name for name in COMMANDS if "--run" in options(name)])
def test_a_run_that_is_not_there_exits_1_and_names_the_store(name, recorded, store_path):
    result = invoke(f"{name} --run ffff" + " x" * (name == "search"), code=1)
    assert result.stderr.startswith("afterlog: ") and str(store_path) in result.stderr


@pytest.mark.parametrize("words", LISTS)
def test_lists_take_a_limit(words, recorded):
    rest = {"sql": f" '{QUERY}'", "cost": " --by run", "doctor": ""}.get(
        words, " --since 2026-01-01"
    )
    for limit in (0, 2):
        lines = invoke(f"{words}{rest} --limit {limit} --json").stdout.splitlines()
        assert len([json.loads(line) for line in lines]) == limit


def test_options_may_come_before_the_command(recorded):
    assert invoke("--json --scope app show").stdout == invoke("show 1a --json").stdout
    assert invoke("--scope show --json").stdout == ""
    assert invoke("show latest").stdout == invoke("show --run 3").stdout


def test_why_takes_every_filter(recorded):
    assert invoke("why --agent ada --until 2026-12-01T12:00:02.5 --json").stdout.count("\n") == 2
    assert invoke("why --agent bob --json").stdout == ""


def test_a_file_is_not_a_store():
    Path("log.jsonl").touch()
    assert "a store is a folder" in invoke("runs --store log.jsonl", code=2).stderr


@pytest.mark.parametrize(
    "words", ["why 1", "why 1 --json", "diff 1 2", "show ffff", "show 1 --span f"]
)
def test_a_suggested_command_works_as_printed(cli, recorded, store_path, words):
    write(store_path, span(3, "extra", 6, 7, run=2, parent=1), scope="lib")
    moved = store_path.rename(store_path.with_name("another store"))
    done = cli("--store", moved, *words.split(), code=None)
    command = re.search(r'afterlog (--store [^"\n]*)', done.stdout + done.stderr)[1]
    assert "step" in cli(*shlex.split(command)).stdout


def test_a_suggestion_never_repeats_a_password():
    url = "clickhouse://ada:" + "hunter2" + "@127.0.0.1:1/db"
    with click.Context(group) as ctx:
        ctx.meta["afterlog.store"] = url
        assert runnable("See: afterlog runs") == "See: afterlog --store URL runs"


def offered(cli, line):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split(" ")) - 1)}
    done = cli(env=os.environ | words | {"_AFTERLOG_COMPLETE": "bash_complete"})
    return [line.partition(",")[2] for line in done.stdout.split()]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("afterlog sh", ["show"]),
        ("afterlog show ", ["3aaaaaaa", "2aaaaaaa", "1aaaaaaa"]),
        ("afterlog diff 1 2", ["2aaaaaaa"]),
        ("afterlog show 1 --span 000000000", [span_id(1), span_id(2)]),
        ("afterlog show --run ffff --span ", []),
        ("afterlog runs --scope ", ["app", "lib"]),
        ("afterlog import --scope ", ["app", "lib"]),
        ("afterlog --status cr", ["crashed"]),
        ("afterlog cost --agent ", ["ada"]),
        ("afterlog events --type gu", ["guard.decision"]),
        ("afterlog --store elsewhere show ", []),
        ("afterlog show ffff --span ", []),
    ],
)
def test_completion(cli, recorded, line, words):
    assert offered(cli, line) == words


def test_completion_offers_every_command_first(cli):
    assert offered(cli, "afterlog ") == list(COMMANDS)


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            'eval "$(_AFTERLOG_COMPLETE=bash_source afterlog)"; COMP_WORDS=(afterlog show 2);'
            "COMP_CWORD=2; _afterlog_completion afterlog; echo $COMPREPLY",
        ),
        pytest.param(
            "fish",
            "_AFTERLOG_COMPLETE=fish_source afterlog | source; complete -C 'afterlog show 2'",
            marks=pytest.mark.external,
        ),
    ],
)
def test_a_real_shell_completes_a_run(recorded, monkeypatch, shell, script):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not on the PATH")
    monkeypatch.setenv("PATH", f"{Path(AFTERLOG).parent}:{os.environ['PATH']}")
    done = subprocess.run([shutil.which(shell), "-c", script], capture_output=True, text=True)
    assert done.stdout.split()[0] == "2aaaaaaa"
