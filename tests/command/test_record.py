"""What the record of a wrapped command holds, and what it must never hold."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import AFTERLOG, python, stored_bytes

from afterlog.config.settings import Privacy
from afterlog.recording.command.arguments import masked_arguments, name_of
from afterlog.recording.command.output import TAIL, Output, failure_reason
from afterlog.storage.masking.masker import Masker

KEY = "sk-" + "svc-Zq81xWv27LmN4bTy90KdPe35RsUa"
PLAIN = "correct" + "horsebattery"
PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


def notes(cli, text, before=""):
    Path("lines").write_bytes(text if isinstance(text, bytes) else text.encode())
    cli("run", "--", "sh", "-c", f'{before}\ncat lines >> "$AFTERLOG_NOTES"')


def test_a_failure_is_recorded_with_all_its_facts(cli, store, monkeypatch):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "a"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    monkeypatch.setenv("AFTERLOG_AGENT", "builder")
    Path("a frame.png").write_bytes(PNG)
    text = "echo wrote: a frame.png, not gone.png; printf 'no font' >&2; exit 3"
    options = ["--name", "dev", "--stage", "draft", "--scope", "film"]
    done = cli("run", *options, "--", "sh", "-c", text, code=3)
    assert done.stderr.startswith("no font\nafterlog: dev FAILED (no font) in ")
    trace = store.trace()
    root = trace.root
    assert (root.name, root.kind, root.status, root.error) == ("dev", "command", "error", "no font")
    assert (trace.run.scope, root.agent, root.stage) == ("film", "builder", "draft")
    assert root.data["args"] == ["-c", text]
    assert (root.data["exit_code"], root.data["git"]) == (3, commit)
    assert root.data["output"] == "wrote: a frame.png, not gone.png\nno font"
    assert root.data["images"] == ["a frame.png"]


def test_options_after_the_program_are_the_programs(cli, store):
    done = cli("run", "--kind", "attempt", "printf", "%s,", "--name", "--", "--help", "--store")
    assert done.stdout == "--name,--,--help,--store,"
    root = store.trace().root
    assert (root.kind, root.data["agent"]) == ("attempt", None)


def test_nested_calls_python_children_and_events_join_the_run(cli, store, monkeypatch, store_path):
    monkeypatch.delenv("AFTERLOG_DIR")
    child = python("afterlog.span('inside').end()")
    text = f'cd /; {AFTERLOG} emit retry round=2 why=lint; {AFTERLOG} run --name inner -- "$@"'
    cli("--store", store_path, "run", "--stage", "fix", "--", "sh", "-c", text, "sh", *child)
    assert [run.scope for run in store.runs()] == ["project"]
    trace = store.trace()
    assert [(s.name, s.depth, s.stage) for s in trace.spans] == [
        ("sh", 0, "fix"),
        ("inner", 1, "fix"),
        ("inside", 2, "fix"),
    ]
    assert [(e.span, e.data) for e in trace.events] == [
        (trace.root.id, {"round": 2, "why": "lint"})
    ]


def test_emit_takes_json_where_it_parses(cli, store):
    fields = [
        "n=1",
        "ok=true",
        'list=["a"]',
        "text=a=b",
        "zip=007",
        "empty=",
        "type=x",
        "big=1e999",
    ]
    assert cli("emit", "my.event", *fields).stdout == ""
    (event,) = store.events()
    assert event["type"] == "my.event"
    assert event["data"] == {
        "n": 1,
        "ok": True,
        "list": ["a"],
        "text": "a=b",
        "zip": "007",
        "empty": "",
        "type": "x",
        "big": "1e999",
    }
    assert "KEY=VALUE" in cli("emit", "my.event", "word", code=2).stderr
    assert "type comes first" in cli("emit", "a=b", code=2).stderr


def test_three_waits_add_up_and_a_bad_line_costs_only_itself(cli, store):
    lines = [json.dumps({"wait": "slot", "seconds": n / 100}) for n in (5, 10, 15)]
    notes(cli, "\n".join([lines[0], '{"wait": "torn', *lines[1:]]), before="sleep 0.3")
    root, *waits = store.trace().spans
    assert [(s.kind, s.name, s.duration_ms) for s in waits] == [
        ("wait", "slot", ms) for ms in (50, 100, 150)
    ]
    times = [root.start_us, *(t for s in waits for t in (s.start_us, s.end_us)), root.end_us]
    assert times == sorted(times)
    assert (root.data["waited_ms"], root.data["notes_skipped"]) == (300, 1)


def test_a_wait_cannot_make_its_command_longer(cli, store):
    notes(cli, '{"wait": "queue", "seconds": 86400}')
    trace = store.trace()
    assert trace.run.wall_ms < 3_600_000
    assert trace.spans[1].data == {"seconds": 86400}


def test_findings_artifacts_and_facts_land_on_the_command(cli, store):
    Path("frame.png").write_bytes(PNG)
    Path("brief.md").write_text("é")
    lines = [
        *({"findings": ["a"]}, {"findings": [{"rule": "b", "message": "why"}], "verdict": "FIX"}),
        *({"artifact": "frame.png"}, {"artifact": "brief.md"}, {"command": "other"}),
        *({"artifact": "gone"}, {"wait": "x", "seconds": -1}, {"wait": "x"}, [1], {"findings": 3}),
    ]
    notes(cli, "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
    (root,) = store.trace().spans
    assert [(f.rule, f.message) for f in root.findings] == [("a", None), ("b", "why")]
    assert (store.artifact(None, "frame.png"), store.artifact(None, "brief.md")) == (PNG, "é")
    assert (root.data["verdict"], root.data["note_command"]) == ("FIX", "other")
    assert root.data["notes_skipped"] == 5


def test_no_findings_means_checked_and_clean(cli, store):
    notes(cli, '{"findings": []}\n')
    assert store.trace().root.findings == []


def test_no_secret_of_a_command_reaches_the_store(cli, store, store_path, monkeypatch):
    variable = 'plain"' + "words\\only"
    monkeypatch.setenv("MY_SERVICE_TOKEN", variable)
    code = """if True:
        import os, sys
        print(*sys.argv, os.environ["MY_SERVICE_TOKEN"])
        sys.exit(f"refused {sys.argv[1]} {sys.argv[3]}")
    """
    done = cli("run", "--", sys.executable, "-c", code, KEY, "--token", PLAIN, code=1)
    assert all(secret in done.stdout for secret in (KEY, PLAIN, variable))
    assert KEY not in done.stderr.splitlines()[-1]
    assert store.trace().root.error == "refused [masked: api-key] [masked: secret]"
    stored = stored_bytes(store_path)
    assert not any(part.encode() in stored for part in (KEY[-12:], PLAIN, "words"))


@pytest.mark.parametrize(
    "words",
    [
        ["--token", PLAIN],
        [f"--api-key={PLAIN}"],
        ["-password", PLAIN],
        [f"DB_PASSWORD={PLAIN}"],
        ["-H", f"Authorization: Basic {PLAIN}"],
        ["-u", f"ada:{PLAIN}"],
        ["-c", f"cd x && login --password '{PLAIN}'; echo done"],
        ["-c", f"TOKEN={PLAIN} deploy"],
    ],
)
def test_secrets_in_arguments_are_known_by_their_place(words):
    masked = masked_arguments(["tool", *words], Masker(Privacy()))
    assert masked == ["tool", *(word.replace(PLAIN, "[masked: secret]") for word in words)]


@pytest.mark.parametrize(
    "line",
    [
        "mysql -u root -p{} shop",
        "sshpass -p {} ssh box",
        "docker login -u me -p {}",
        "aws configure set aws_secret_access_key {}",
    ],
)
def test_a_secret_that_only_its_neighbours_reveal_is_stored_nowhere(cli, store, store_path, line):
    secret = "h7Tq9zLp" + "2wXk4Rv8"
    noting = """printf '{"seen": "%s"}' "$*" >> "$AFTERLOG_NOTES" """
    cli("run", "--", "sh", "-c", noting, *line.format(secret).split())
    data = store.trace().root.data
    assert "[masked: " in data["seen"] and "[masked: " in " ".join(data["args"])
    assert secret.encode() not in stored_bytes(store_path)


def test_the_error_after_a_long_progress_bar_is_kept():
    output = Output()
    output.add(b"rendering 10%\r" * 20_000 + b"\nError: the font was not found in the folder\n")
    assert failure_reason([output.tail(str)]) == "Error: the font was not found in the folder"


def test_ordinary_arguments_are_left():
    argv = ["tool", "--max-tokens", "100", "--no-password", "db", "-u", "1:1", "--token", "--quiet"]
    argv.append("it's --token $TOKEN")
    assert masked_arguments(argv, Masker(Privacy())) == argv


@given(st.integers(1, len(KEY)), st.integers(-20, 50), st.sampled_from([0, 200_000]))
def test_a_key_split_over_reads_or_across_the_cut_is_masked(split, overhang, earlier):
    output = Output()
    for text in ("x" * earlier + " " + KEY[:split], KEY[split:], " " * (TAIL - overhang)):
        output.add(text.encode())
    tail = output.tail(Masker(Privacy()).text)
    assert len(tail) <= TAIL
    assert KEY[-2:] not in tail


def test_a_key_with_a_colour_code_inside_is_masked():
    output = Output()
    output.add(f"10%\r100% \x1b[31m{KEY[:30]}\x1b[0m{KEY[30:]}\r\n".encode())
    assert output.tail(Masker(Privacy()).text) == "100% [masked: api-key]\n"


def test_an_image_named_across_two_reads_is_found():
    Path("out.PNG").touch()
    output = Output()
    for chunk in (b'{"path":"ou', b"t.P", b'NG"}'):
        output.add(chunk)
    assert list(output.images()) == ["out.PNG"]


@pytest.mark.parametrize(
    ("stdout", "stderr", "expected"),
    [
        ("", 'Traceback:\n  File "a.py"\nKeyError: 1\n\n', "KeyError: 1"),
        ("", "Error: no page\n    at load (a.js:1:2)\n\nNode.js v22.1.0\n", "Error: no page"),
        ("", "a.c:1: error: x\n  1 | x\n    | ^\nmake: *** [all] Error 1\n", "a.c:1: error: x"),
        ("", "disk is full\nafterlog: inner FAILED (disk is full) in 1ms\n", "disk is full"),
        ("..F\n===== 1 failed in 2s =====\n", "", "1 failed in 2s"),
        ("all fine\n", "", None),
    ],
)
def test_the_reason_is_the_last_telling_line(stdout, stderr, expected):
    assert failure_reason([stdout, stderr]) == expected


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("/bin/echo hello", "echo"),
        ("npm run dev --watch", "npm run dev"),
        ("python3 -m pytest tests", "python3 pytest"),
        ("python tools/render.py a", "python render.py"),
        ("sh -c true", "sh"),
    ],
)
def test_the_default_name(line, name):
    assert name_of(line.split()) == name


def test_a_bad_line_is_named_in_the_run(cli):
    notes(cli, '{"a": 1}\n\n{"wait": "x"}\n{"artifact": "gone.png"}')
    screen = cli("show").stdout
    assert "line 3 was skipped: Object missing required field `seconds`" in screen
    assert "line 4 was skipped: gone.png is not a file" in screen


def test_a_noted_wait_outlives_a_killed_wrapper(store):
    script = """sleep 0.1; echo '{"wait": "slot", "seconds": 0.05}' >> "$AFTERLOG_NOTES"; read x"""
    argv = [AFTERLOG, "run", "sh", "-c", script]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as wrapper:
        next(store.events(types="span.end", follow=True))
        wrapper.kill()
    root, wait = store.trace().spans
    assert (root.status, wait.kind, wait.name, wait.duration_ms) == ("crashed", "wait", "slot", 50)


def test_a_wait_that_was_written_early_still_finds_its_place(cli, store):
    note = """echo '{"wait": "slot", "seconds": 0.3}' >> "$AFTERLOG_NOTES"; sleep 0.5"""
    cli("run", "sh", "-c", note)
    root, wait = store.trace().spans
    assert wait.duration_ms == 300 and root.start_us <= wait.start_us < wait.end_us <= root.end_us


@pytest.mark.parametrize("secret", ["plum$$Orchard!", "plum;Orchard", "my plum's Orchard"])
@pytest.mark.parametrize("words", [["mysql", "-u", "root", "-p{}"], ["sshpass", "-p", "{}", "ssh"]])
def test_a_password_with_signs_in_it_is_masked_whole(cli, store, words, secret):
    cli("run", "--", "echo", *(word.format(secret) for word in words))
    data, expected = store.trace().root.data, [word.format("[masked: secret]") for word in words]
    assert data["args"] == shlex.split(data["command"])[1:] == expected
    assert "Orchard" not in data["output"]


def test_a_password_that_is_a_word_of_the_marker_is_masked_once(cli, store):
    cli("run", "--", "echo", "DB_PASSWORD=" + "secret")
    data = store.trace().root.data
    assert data["args"] == [data["output"]] == ["DB_PASSWORD=[masked: secret]"]


def test_a_password_that_is_the_projects_name_leaves_the_run_in_its_scope(cli, store, monkeypatch):
    Path("myshop").mkdir()
    monkeypatch.chdir("myshop")
    monkeypatch.delenv("AFTERLOG_SCOPE", raising=False)
    cli("run", "--", "env", "DB_PASSWORD=" + "myshop", "true")
    assert [run.scope for run in store.runs()] == ["myshop"]
    assert store.trace().root.data["args"] == ["DB_PASSWORD=[masked: secret]", "true"]


def test_the_word_after_an_empty_value_is_no_secret(cli, store):
    cli("run", "--", "sh", "-c", 'echo "$1"', "password=", "src/config_v2/a1.py")
    assert store.trace().root.data["output"] == "src/config_v2/a1.py"
