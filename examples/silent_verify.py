"""A coding harness whose verify step was switched off by accident.

The model is a script. The edits and the tests are real, in a temporary folder. The harness reads
the setting `verify`, which the saved settings spell `verification`. With `--fixed` they agree.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import afterlog

TEST = "from price import total\nassert total([]) == 0\nassert total([5, 7]) == 12\n"
ANSWERS = [
    "def total(prices):\n    return prices[0] + sum(prices[1:])\n",
    "def total(prices):\n    return sum(prices)\n",
]


def generate(answer: str) -> str:
    with afterlog.span("chat", kind="model", model="scripted"):
        return answer


def edit(path: Path, text: str) -> None:
    with afterlog.span("edit-file", kind="tool", path=path.name, text=text):
        path.write_text(text)


def verify(folder: Path) -> bool:
    with afterlog.span("verify") as step:
        command = [sys.executable, "-B", "-c", TEST]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode:
            step.fail(result.stderr.splitlines()[-1])
        return result.returncode == 0


def work(folder: Path, settings: dict[str, bool]) -> None:
    for answer in ANSWERS:
        edit(folder / "price.py", generate(answer))
        if not settings.get("verify"):
            action, reason = "done", "verify is off"
        elif verify(folder):
            action, reason = "done", "the tests pass"
        else:
            action, reason = "regenerate", "the tests fail"
        afterlog.event("evaluator.decision", evaluator="verify-cycle", action=action, reason=reason)
        if action == "done":
            return


if __name__ == "__main__":
    saved = {"verify" if "--fixed" in sys.argv else "verification": True}
    with tempfile.TemporaryDirectory() as folder, afterlog.span("add up prices", kind="agent"):
        work(Path(folder), saved)
    print("Done.")
