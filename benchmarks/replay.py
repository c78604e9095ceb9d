"""Replaying the session of `traffic.py`: `afterlog replay` beside vcrpy matching on the body.

Both first record it from the mock model, which is then stopped. Each runs with only loopback.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import traffic

ROUNDS = 3


def send(url: str) -> None:
    """Send the session, and print how many seconds that took."""
    started = time.perf_counter()
    traffic.send_all(url)
    print(time.perf_counter() - started)


def with_vcrpy(mode: str) -> None:
    import vcr

    with vcr.use_cassette("session.yaml", record_mode=mode, match_on=["method", "path", "body"]):
        if mode == "none":
            send("http://127.0.0.1:9")
        else:
            with traffic.model_server() as url:
                send(url)


def capture(afterlog: str) -> None:
    with traffic.model_server() as url:
        command = [afterlog, "run", "--capture", "--", sys.executable, traffic.__file__]
        subprocess.run(["env", f"ANTHROPIC_BASE_URL={url}", *command], check=True)


def main() -> None:
    import harness

    peer = harness.peer_environment("vcrpy", "vcrpy") / "bin" / "python"
    script = Path(__file__).resolve()

    def seconds(*command: object) -> tuple[float, float]:
        """Return the time of the calls, and that of the whole command."""
        started = time.perf_counter()
        printed = harness.command_job(*harness.offline(command))().stdout
        return float(printed or 0), time.perf_counter() - started

    with harness.sandbox():
        seconds(sys.executable, script, "capture", harness.AFTERLOG)
        harness.command_job(harness.AFTERLOG, "export", "-o", "run.ndjson")()
        seconds(peer, script, "vcrpy", "all")
        replay = (harness.AFTERLOG, "replay", "run.ndjson", "--strict", "--")
        ours = [seconds(*replay, sys.executable, script, "send") for _ in range(ROUNDS)]
        theirs = seconds(peer, script, "vcrpy", "none")  # once, as it is slow

    calls, whole = map(statistics.median, zip(*ours, strict=True))
    harness.heading(f"Replaying {traffic.CALLS} streamed calls from a file")
    harness.row(
        "A call, as the program sees it",
        f"{calls / traffic.CALLS * 1000:.1f} ms",
        f"vcrpy {theirs[0] / traffic.CALLS * 1000:.0f} ms",
        f"{theirs[0] / calls:.0f}x as fast",
    )
    harness.row(
        "The whole command, with loading the file",
        f"{whole:.2f} s",
        f"vcrpy {theirs[1]:.1f} s",
        f"{theirs[1] / whole:.0f}x as fast",
    )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["send"]:
            send(os.environ["ANTHROPIC_BASE_URL"])
        case ["vcrpy", mode]:
            with_vcrpy(mode)
        case ["capture", afterlog]:
            capture(afterlog)
        case _:
            main()
