"""`afterlog run --capture` as a process, around real programs."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from capture.agents import KEY
from capture.in_process import BODY, model_calls
from command.test_signals import CATCHABLE, ECHOES, heard_until_the_last
from command.test_terminal import terminal  # noqa: F401
from integrations.model_server import STALL, TEXT, chat_events, message_events
from support import AFTERLOG, outline, python, stored_bytes

CAPTURE = ("run", "--capture", "--name", "job", "--")
ASK = f"""
import os, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
print(urllib.request.urlopen(url, {json.dumps(BODY).encode()}).read().decode(), url)
"""


def test_the_vendors_python_clients_are_recorded_once_even_under_instrument(server, cli, store):
    server.answers = [message_events(), chat_events()]
    program = python("""
        import anthropic, openai
        ask = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
        list(anthropic.Anthropic().messages.create(**ask, stream=True))
        with afterlog.instrument(), afterlog.span("plan"):
            list(openai.OpenAI().chat.completions.create(**ask, stream=True))
    """)
    keys = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{server.url}/v1"}
    done = cli(*CAPTURE, *program, env=os.environ | keys)
    assert done.stderr.startswith("afterlog: job ok")
    assert [(depth, kind) for depth, kind, *_ in outline(store.trace())] == [
        *((0, "command"), (1, "model"), (1, "step"), (2, "model"))
    ]
    assert (store.run().tokens.cache_read, store.run().tokens.output) == (2000, 80)
    assert [path for path, *_ in server.requests] == ["/v1/messages", "/v1/chat/completions"]
    assert not [name for _, headers, _ in server.requests for name in headers if "afterlog" in name]
    assert KEY.encode() not in stored_bytes(store.path)


@pytest.mark.skipif(not shutil.which("node"), reason="node is not on the PATH")
def test_a_node_program_is_recorded(server, cli, store):
    program = f"""
        fetch(process.env.ANTHROPIC_BASE_URL + "/v1/messages", {{
            method: "POST", body: JSON.stringify({json.dumps(BODY)}),
        }}).then((response) => response.text()).then(console.log);
    """
    assert "message_stop" in cli(*CAPTURE, "node", "-e", program).stdout
    (call,) = model_calls(store)
    assert (call.status, call.usage.output, call.data["input"]) == ("ok", 40, BODY["messages"])


@pytest.mark.parametrize("killed", ["afterlog", "the program"])
def test_sigkill_keeps_the_request_in_flight_and_what_had_arrived(killed, server, store):
    server.answers = [[*message_events()[:4], STALL]]
    reader = ASK.partition("print")[0] + (
        f"for line in urllib.request.urlopen(url, {json.dumps(BODY).encode()}):\n"
        "    b'text_delta' in line and print(os.getpid(), flush=True)"
    )
    argv = [AFTERLOG, *CAPTURE, sys.executable, "-c", reader]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, process_group=0) as process:
        program = int(process.stdout.readline())
        os.kill(-process.pid if killed == "afterlog" else program, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
    (call,) = model_calls(store)
    assert call.status == ("crashed" if killed == "afterlog" else "cancelled")
    assert (call.data["input"], call.usage.cache_read) == (BODY["messages"], 1000)
    assert TEXT.split()[0] in str(call.data["output"])


@pytest.mark.parametrize("fault", ["ulimit -f 0", "export AFTERLOG_DIR=/dev/null/store"])
def test_traffic_flows_when_nothing_can_be_stored(fault, server):
    argv = ["sh", "-c", f'{fault}; exec "$@"', "sh", AFTERLOG, *CAPTURE, sys.executable, "-c", ASK]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, "message_stop" in done.stdout) == (0, True)
    assert done.stderr.count("cannot record") == 1


def test_the_start_is_noted_and_the_proxys_token_is_not(server, cli, store):
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    done = cli(*CAPTURE, sys.executable, "-c", f"{ASK}\nopen('new.txt', 'w')")
    assert (store.trace().root.data["git"], store.trace().root.data["clean"]) == (commit, True)
    token = done.stdout.split("/")[-3]
    assert len(token) == 32 and token.encode() not in stored_bytes(store.path)

    done = cli(*CAPTURE, "sh", "-c", "cat; exit 3", input="typed", code=3)
    assert (done.stdout, store.trace().root.data["clean"]) == ("typed", False)
    assert done.stderr.startswith("afterlog: saw no model call: ")


@pytest.mark.skipif(sys.platform != "linux", reason="uses real-time signals")
def test_each_signal_arrives_once():
    argv = [AFTERLOG, *CAPTURE, sys.executable, "-Sc", f"if 1:{ECHOES}"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, process_group=0) as process:
        try:
            process.stdout.readline()
            for send in (os.kill, os.killpg):
                for number in CATCHABLE[:-1]:
                    send(process.pid, number)
                    assert heard_until_the_last(process) == [number]
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_the_command_has_the_terminal_and_ctrl_c_ends_both(terminal, store):  # noqa: F811
    script = "test -t 0 && test -t 1 && stty size; exec sleep 60"
    screen = terminal(AFTERLOG, *CAPTURE, "sh", "-c", script)
    screen.until(b"31 97")
    screen.type(b"\x03")
    screen.until(b"afterlog: job FAILED (interrupted)")
    assert (screen.process.wait(), store.run().status) == (-signal.SIGINT, "cancelled")


def test_without_the_extra_it_says_what_to_install(cli):
    Path("aiohttp.py").write_text("raise ImportError")
    done = cli(*CAPTURE, "touch", "ran", env=os.environ | {"PYTHONPATH": "."}, code=None)
    assert done.returncode and "pip install '.[capture]'" in done.stderr
    assert not Path("ran").exists()


def test_with_recording_off_the_command_runs_as_it_is(server, cli):
    done = cli(*CAPTURE, "printenv", "ANTHROPIC_BASE_URL", env=os.environ | {"AFTERLOG": "0"})
    assert (done.stdout, done.stderr) == (f"{server.url}\n", "")
