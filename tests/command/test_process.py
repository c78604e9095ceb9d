"""A wrapped command against real pipes, files and signals."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest
from support import AFTERLOG

RUN = [AFTERLOG, "run", "--"]
WAITS = "print('ready', flush=True); import time; time.sleep(60)"


def script(code):
    return [sys.executable, "-Sc", textwrap.dedent(code)]


def started(argv, **options):
    process = subprocess.Popen([*RUN, *argv], stdout=PIPE, stderr=PIPE, process_group=0, **options)
    assert process.stdout.readline() == b"ready\n"
    return process


def test_binary_input_and_output_are_exact(cli, store):
    data = bytes(range(256)) * 4000 + b"\r\n\xff"
    done = cli("run", "--", "sh", "-c", "cat; printf '\\377\\r\\n' >&2", input=data, text=False)
    assert done.stdout == data
    assert done.stderr.startswith(b"\xff\r\nafterlog: sh ok in ")
    assert store.trace().root.data["output_bytes"] == len(data) + 3


def test_a_gigabyte_passes_in_flat_memory(store):
    measure = """
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    argv = [*script(measure), *RUN, "head", "-c", str(10**9), "/dev/zero"]
    assert int(subprocess.check_output(argv)) < 100 * 1024
    assert store.trace().root.data["output_bytes"] == 10**9


def test_order_is_kept_when_both_streams_are_one_file(tmp_path):
    loop = "for i in $(seq 500); do echo out $i; echo err $i >&2; done"
    with open(tmp_path / "log", "wb") as log:
        subprocess.run([*RUN, "sh", "-c", loop], stdout=log, stderr=log, check=True)
    *lines, last = (tmp_path / "log").read_text().splitlines()
    assert lines == [f"{stream} {i}" for i in range(1, 501) for stream in ("out", "err")]
    assert last.startswith("afterlog: sh ok in ")


def test_a_reader_that_leaves_ends_the_command_with_sigpipe(store):
    process = started(["yes", "ready"])
    process.stdout.close()
    assert process.wait() == -signal.SIGPIPE
    assert store.trace().root.data["signal"] == "SIGPIPE"


def test_a_reader_that_has_stalled_does_not_keep_a_terminated_job_alive(store):
    fills = """
        import os, select
        print("ready", flush=True)
        while select.select([], [1], [], 0.2)[1]:
            os.write(1, b"x" * 512)
        os.kill(os.getppid(), 15)
        select.select([], [], [])
    """
    process = started(script(fills))
    assert process.wait() == -signal.SIGTERM
    assert store.run().error == "killed by SIGTERM"


def test_a_slow_reader_of_a_non_blocking_pipe_loses_nothing():
    source, target = os.pipe()
    os.set_blocking(target, False)
    process = subprocess.Popen([*RUN, "head", "-c", "3000000", "/dev/zero"], stdout=target)
    os.close(target)
    assert sum(map(len, iter(lambda: os.read(source, 1000), b""))) == 3_000_000
    assert process.wait() == 0


def test_a_grandchild_that_keeps_stdout_neither_holds_the_wrapper_nor_loses_output():
    argv = ["sh", "-c", "exec 3<&0; (read word <&3; echo late $word) & echo ready"]
    process = started(argv, stdin=PIPE)
    assert process.wait() == 0
    assert process.communicate(b"word\n")[0] == b"late word\n"


def test_a_grandchild_that_never_pauses_does_not_hold_the_wrapper():
    process = started(["sh", "-c", "yes ready &"])
    while process.poll() is None:
        process.stdout.read(65536)
    process.stdout.close()
    assert process.returncode == 0


@pytest.mark.parametrize("target", ["wrapper", "command", "group"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_ends_both_and_the_call_is_in_the_log(store, target, name):
    number = signal.Signals[name]
    process = started(["sh", "-c", "echo $$ > pid; echo ready; exec sleep 60 "])
    with open("pid") as file:
        command = int(file.read())
    os.kill({"wrapper": process.pid, "command": command, "group": -process.pid}[target], number)
    assert process.wait() == -number
    root = store.trace().root
    if name == "SIGKILL" and target != "command":
        assert root.status == "crashed"
    else:
        assert root.status == ("cancelled" if name == "SIGINT" else "error")
        assert root.data["signal"] == name
        assert b"afterlog: sh FAILED (" in process.stderr.read()


def test_sigkill_of_the_wrapper_reaches_the_command_and_leaves_no_notes_file(tmp_path, monkeypatch):
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    alive, held = os.pipe()
    process = started(script(WAITS.replace("60", "600")), pass_fds=[held])
    os.close(held)
    assert list(temp.rglob("*.ndjson"))
    process.kill()
    assert os.read(alive, 1) == b""
    while list(temp.rglob("*.ndjson")):
        continue


def test_notes_that_a_killed_group_leaves_are_blank_and_a_later_command_removes_them(
    cli, store, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    noting = """echo '{"findings": ["private"]}' >> "$AFTERLOG_NOTES"; echo ready; exec sleep 60"""
    process = started(["sh", "-c", noting])
    while not store.trace().root.findings:
        continue
    (left,) = tmp_path.glob("afterlog-*/*.ndjson")
    os.utime(left, (0, 0))
    cli("run", "--", "true")
    assert left.exists()  # however old, while its command runs
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert left.read_bytes().isspace()
    cli("run", "--", "true")
    assert not left.exists()


def test_a_notes_folder_that_others_can_read_is_not_used(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (folder := tmp_path / f"afterlog-{os.geteuid()}").mkdir()
    folder.chmod(0o777)
    done = cli("run", "--", "sh", "-c", 'dirname "$AFTERLOG_NOTES"')
    assert done.stdout == f"{tmp_path}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_what_carries_a_grandchilds_output_blocks_no_signal():
    process = started(["sh", "-c", "exec 3<&0; read word <&3 & echo ready"], stdin=PIPE)
    process.wait()
    pipe, masks = os.readlink(f"/proc/self/fd/{process.stdout.fileno()}"), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(folder / "fd/1") == pipe:
                masks += re.findall(r"SigBlk:\s+(\w+)", (folder / "status").read_text())
    process.communicate()
    assert masks == ["0" * 16]


def test_a_job_can_be_stopped_while_its_last_output_waits_for_a_reader():
    process = started(["sh", "-c", "echo $$ > pid; echo ready; head -c 100000 /dev/zero"])
    with suppress(ProcessLookupError):
        while True:
            os.kill(int(Path("pid").read_text()), 0)
    os.killpg(process.pid, signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    os.killpg(process.pid, signal.SIGCONT)
    assert len(process.stdout.read()) == 100_000
    assert process.wait() == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once(send):
    counter = """
        import signal
        numbers = {signal.SIGTERM, signal.SIGUSR1}
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        print("ready", flush=True)
        while signal.sigwait(numbers) == signal.SIGTERM:
            print("term", flush=True)
        raise SystemExit(7 + len(signal.sigpending()))
    """
    process = started(script(counter))
    for _ in range(3):
        send(process.pid, signal.SIGTERM)
        assert process.stdout.readline() == b"term\n"
    process.send_signal(signal.SIGUSR1)
    assert process.communicate()[0] == b""
    assert process.returncode == 7


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("enabled", ["1", "0"])
def test_ignored_signals_and_the_environment_are_the_callers(monkeypatch, enabled):
    monkeypatch.delenv("LANG")
    monkeypatch.setenv("AFTERLOG", enabled)

    def seen(*wrapper):
        def output(*argv):
            words = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *wrapper, *argv]
            return subprocess.check_output(words, env=dict(os.environ), text=True).splitlines()

        masks = output("grep", "-E", "Sig(Ign|Blk)", "/proc/self/status")
        variables = {line for line in output("env") if not line.startswith(("AFTERLOG", "TRACEP"))}
        return [mask[-7:] for mask in masks], variables

    assert seen(*RUN) == seen()


def test_a_c_locale_that_the_caller_set_is_kept(cli, monkeypatch):
    monkeypatch.setenv("LC_CTYPE", "C")
    assert cli("run", "--", "printenv", "LC_CTYPE").stdout == "C\n"


def test_extra_descriptors_are_inherited_and_not_held_open():
    source, target = os.pipe()
    code = f"import os; os.write({target}, b'x'); os.close({target}); {WAITS}"
    process = started(script(code), pass_fds=[target])
    os.close(target)
    with open(source, "rb") as pipe:
        assert pipe.read() == b"x"
    assert process.poll() is None
    process.terminate()
    process.wait()


def test_closed_streams_stay_closed(store):
    check = "import sys; sys.exit(5 if sys.stdout is sys.stdin is sys.stderr is None else 1)"
    argv = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *RUN, *script(check)]
    assert subprocess.run(argv).returncode == 5
    assert store.trace().root.data["exit_code"] == 5


def test_a_command_that_cannot_start_fails_as_in_a_shell(cli, store, tmp_path):
    done = cli("run", "--", "no-such-program", code=127)
    assert "no-such-program FAILED (no-such-program: command not found) in " in done.stderr
    root = store.trace().root
    assert (root.status, root.data["exit_code"]) == ("error", 127)
    (path := tmp_path / "plain").write_text("echo from $1")
    assert "Permission denied" in cli("run", "--", path, code=126).stderr
    path.chmod(0o700)
    assert cli("run", "--", path, "sh").stdout == "from sh\n"


def test_a_failing_store_never_hurts(cli, tmp_path):
    (tmp_path / "file").touch()
    argv = ["sh", "-c", "echo out; exit 4"]
    done = cli("run", "--store", tmp_path / "file" / "store", "--", *argv, code=4)
    assert done.stdout == "out\n"
    assert done.stderr.count("cannot record") == 1


def test_with_recording_off_the_command_just_runs(cli, store_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG", "0")
    done = cli("run", "--", "sh", "-ec", 'echo {} >> "$AFTERLOG_NOTES"; echo out; exit 3', code=3)
    assert (done.stdout, done.stderr) == ("out\n", "")
    cli("run", "--", "no-such-program", code=127)
    assert not store_path.exists()


def test_a_command_may_lock_its_notes_file(cli, store):
    noting = """if True:
        import fcntl, os
        with open(os.environ["AFTERLOG_NOTES"], "a") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            print('{"verdict": "FIX"}', file=file)
    """
    cli("run", "--", *script(noting))
    assert store.trace().root.data["verdict"] == "FIX"


def test_only_notes_are_removed_from_the_notes_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (folder := tmp_path / f"afterlog-{os.geteuid()}").mkdir(0o700)
    for name in ("state.ndjson", "afterlog-notes-a.ndjson", "afterlog-notes-b.ndjson.lock"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    cli("run", "--", "true")
    assert os.listdir(folder) == ["state.ndjson"]
