"""Time the tool hooks that an agent waits for, and the overhead of `afterlog run`."""

import json
import subprocess
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from harness import AFTERLOG, PYTHON_PASS, command_job, heading, medians, row, sandbox

ROUNDS = 31
GIGABYTE = ("head", "-c", str(10**9), "/dev/zero")


def hook(event: str, **fields: object) -> Callable[[], object]:
    """Return a job that sends a new tool call's payload to the hook, as Claude Code does."""
    settings = json.loads((Path.home() / ".claude" / "settings.json").read_text())
    command = settings["hooks"][event][0]["hooks"][0]["command"]
    payload = {"hook_event_name": event, "session_id": "bench", "cwd": str(Path.cwd()), **fields}
    numbers = count()

    def job() -> None:
        call_id = f"{fields['tool_name']}-{next(numbers)}"
        text = json.dumps(payload | {"tool_use_id": call_id}).encode()
        subprocess.run(command, shell=True, input=text, check=True)

    return job


def piped(*command: str) -> Callable[[], object]:
    return command_job("sh", "-c", '"$@" | cat >/dev/null', "sh", *command)


def main() -> None:
    with sandbox():
        command_job(AFTERLOG, "hooks", "install", "claude-code")()
        source = Path(subprocess.__file__).read_text()
        bash = {"tool_name": "Bash", "tool_input": {"command": "pytest -q tests"}}
        write = {"tool_name": "Write", "tool_input": {"file_path": "a.py", "content": source}}
        hooks = {
            "Hook before a shell call": hook("PreToolUse", **bash),
            "Hook after it": hook(
                "PostToolUse", duration_ms=5, tool_response=source[:2000], **bash
            ),
            f"Hook before writing {len(source) // 1000} kB": hook("PreToolUse", **write),
        }
        others = {"`afterlog run -- true`": command_job(AFTERLOG, "run", "--", "true")}
        times = medians({"python": PYTHON_PASS, **hooks, **others}, ROUNDS)
        runs = subprocess.check_output([AFTERLOG, "runs", "--agent", "claude-code", "--json"])
        if json.loads(runs)["tool_calls"] != 2 * ROUNDS:
            sys.exit("The hooks did not record every call, so their times mean nothing.")
        heading("Hooks and wrapped commands")
        python = times.pop("python")
        for work, seconds in times.items():
            baseline = f"`python -c pass` {python * 1000:.1f} ms"
            row(work, f"{seconds * 1000:.1f} ms", baseline, f"{seconds / python:.1f}x")
        jobs = {"wrapped": piped(AFTERLOG, "run", "--", *GIGABYTE), "plain": piped(*GIGABYTE)}
        wrapped, plain = medians(jobs, 3).values()
        baseline = f"unwrapped {plain:.2f} s"
        row(
            "1 GB of output through a pipe", f"{wrapped:.2f} s", baseline, f"{wrapped / plain:.1f}x"
        )


if __name__ == "__main__":
    main()
