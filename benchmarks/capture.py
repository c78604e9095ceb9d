"""Measure `afterlog run --capture` beside claude-tap and a bare relay, on `traffic.py`'s session.

Each proxy is a process of its own. Its CPU time is read before the first call and after the last,
so start-up is left out, and the stored bytes are counted after it has exited. Linux only.
"""

import asyncio
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import traffic
from harness import AFTERLOG, PEERS, folder_bytes, heading, offline, peer_environment, row, sandbox

import afterlog

ROUNDS = 5
PAUSE = 0.0005
"""Seconds between a reply's 48 events, so that each is a chunk of its own, as a real one is."""
SCRIPT = os.path.abspath(__file__)
TAP = PEERS / ".venv-claude-tap" / "bin" / "claude-tap"
COMMANDS = {
    "afterlog": [AFTERLOG, "run", "--capture", "--", "sh", "-c", "echo $ANTHROPIC_BASE_URL; cat"],
    "claude-tap": [
        *(str(TAP), "--tap-no-launch", "--tap-no-live", "--tap-no-open"),
        *("--tap-host", "127.0.0.1", "--tap-target", "{url}"),
    ],
    "relay": [sys.executable, SCRIPT, "relay"],
}


class Result(NamedTuple):
    ms_a_call: float
    stored_bytes: int
    has_secret: bool


async def relay() -> None:
    """The floor: copy bytes both ways, and look at none of them."""
    model = urlsplit(os.environ["ANTHROPIC_BASE_URL"])

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while chunk := await reader.read(2**18):
            writer.write(chunk)
            await writer.drain()
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_model, to_model = await asyncio.open_connection(model.hostname, model.port)
        await asyncio.gather(copy(reader, to_model), copy(from_model, writer))

    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


@contextmanager
def proxy(name: str, model_url: str) -> Iterator[tuple[int, str]]:
    """Run a proxy to the model, and yield its process ID and its URL."""
    with subprocess.Popen(
        [word.replace("{url}", model_url) for word in COMMANDS[name]],
        env=os.environ | {"ANTHROPIC_BASE_URL": model_url, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
    ) as process:
        urls = (url for line in process.stdout for url in re.findall(r"http://127[^\s]+", line))
        try:
            yield process.pid, next(url for url in urls if url != model_url)
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # what clock_getcpuclockid(pid) returns


def is_stored(text: str, folder: Path) -> bool:
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def measure(name: str, model_url: str) -> Result:
    with sandbox() as folder:
        with proxy(name, model_url) as (pid, url):
            before = cpu_seconds(pid)
            traffic.send_all(url)
            time.sleep(0.2)  # for what it does after the last reply
            ms_a_call = (cpu_seconds(pid) - before) * 1000 / traffic.CALLS
        result = Result(ms_a_call, folder_bytes(folder), is_stored(traffic.SECRET, folder))
        assert is_stored("Review the code", folder) == (name != "relay")
        if name == "afterlog":
            with afterlog.Store() as store:
                assert store.run().model_calls == traffic.CALLS
        return result


def keeps_call_in_flight(name: str) -> bool:
    """Kill a proxy once its request has reached a server that never answers."""
    with sandbox() as folder, socket.create_server(("127.0.0.1", 0)) as silent:
        with proxy(name, f"http://127.0.0.1:{silent.getsockname()[1]}") as (pid, url):
            parts = urlsplit(url)
            with closing(HTTPConnection(parts.netloc)) as connection:
                path = f"{parts.path}/v1/messages"
                connection.request("POST", path, traffic.REQUESTS[0], traffic.HEADERS)
                with silent.accept()[0] as accepted:
                    accepted.recv(1)
                    os.killpg(pid, signal.SIGKILL)
        return is_stored("Review the code", folder)


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with traffic.model_server(PAUSE) as url:
        rounds = [{name: measure(name, url) for name in COMMANDS} for _ in range(ROUNDS)]
    ms = {name: statistics.median(each[name].ms_a_call for each in rounds) for name in COMMANDS}
    ours, tap = rounds[0]["afterlog"], rounds[0]["claude-tap"]
    sent = sum(map(len, traffic.REQUESTS)) / 1e6
    heading(f"Capture: {traffic.CALLS} streamed calls, {sent:.0f} MB sent")
    for name, label in (("claude-tap", "claude-tap"), ("relay", "a bare relay")):
        ratio = f"{ms['afterlog'] / ms[name]:.2f}x"
        row("CPU a call", f"{ms['afterlog']:.1f} ms", f"{label}: {ms[name]:.1f} ms", ratio)
    sizes = f"{ours.stored_bytes / 1e6:.2f} MB", f"claude-tap: {tap.stored_bytes / 1e6:.2f} MB"
    row("Stored", *sizes, f"{ours.stored_bytes / tap.stored_bytes:.2f}x")
    secret = ["stored" if result.has_secret else "masked" for result in (ours, tap)]
    row("A secret in a prompt", secret[0], f"claude-tap: {secret[1]}")
    kept = ["kept" if keeps_call_in_flight(name) else "lost" for name in ("afterlog", "claude-tap")]
    row("The request in flight at SIGKILL", kept[0], f"claude-tap: {kept[1]}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["relay"]:
            asyncio.run(relay())
        case ["offline"]:
            main()
        case _:
            peer_environment("claude-tap", "claude-tap==0.1.146")
            sys.exit(subprocess.run(offline([sys.executable, SCRIPT, "offline"])).returncode)
