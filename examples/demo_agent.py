"""A small agent that fixes a real bug, in a temporary folder.

The files, the tools, the tests and the wait are real. The model is not: it is a script that gives
two fixed answers, the first of them wrong, and its token counts are word counts.
"""

import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import afterlog

MODULE = """def slug(title):
    return title.lower().replace(" ", "-")
"""
TESTS = """import unittest
from slug import slug

class SlugTest(unittest.TestCase):
    def test_punctuation(self):
        self.assertEqual(slug("Hello, World!"), "hello-world")

    def test_accents(self):
        self.assertEqual(slug("Café au lait"), "café-au-lait")
"""
ANSWERS = [
    'import re\n\ndef slug(title):\n    return "-".join(re.findall("[a-z]+", title.lower()))\n',
    'import re\n\ndef slug(title):\n    return "-".join(re.findall(r"\\w+", title.lower()))\n',
]


@afterlog.traced(kind="tool")
def read_file(path: str, folder: Path) -> str:
    return (folder / path).read_text(encoding="utf-8")


@afterlog.traced(kind="tool")
def write_file(path: str, text: str, folder: Path) -> None:
    (folder / path).write_text(text, encoding="utf-8")


def ask_model(brief: str, answer: str) -> str:
    messages = [{"role": "user", "content": brief}]
    with afterlog.span("chat", kind="model", model="scripted-model", input=messages) as call:
        time.sleep(0.15)
        call.set(output=answer)
        call.usage(input=len(brief.split()), output=len(answer.split()))
    return answer


def run_tests(folder: Path) -> list[str]:
    """Run the tests and return the names of those that fail."""
    with afterlog.span("test", kind="tool", command="python -m unittest") as tool:
        command = [sys.executable, "-B", "-m", "unittest"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        lines = result.stderr.splitlines()
        tool.set(output=result.stderr)
        if result.returncode:
            tool.fail(next((line for line in lines if "Error" in line), lines[-1]))
    return [line.split()[1] for line in lines if line.startswith(("FAIL:", "ERROR:"))]


def fix(folder: Path) -> None:
    afterlog.event("lifecycle.phase", phase="prepare")
    try:
        source = read_file("src/slug.py", folder)
    except FileNotFoundError:
        source = read_file("slug.py", folder)
    other_job = threading.Thread(target=time.sleep, args=[0.6])  # it has the only test runner
    other_job.start()
    brief = f"Make slug() drop punctuation.\n\n{source}"
    for answer in ANSWERS:
        with afterlog.attempt("patch", limit=3) as attempt:
            attempt.artifact("brief.md", brief)
            write_file("slug.py", ask_model(brief, answer), folder)
            if other_job.is_alive():
                with afterlog.wait("test runner"):
                    other_job.join()
            failing = run_tests(folder)
            attempt.findings(failing)
            action = "regenerate" if failing else "done"
            afterlog.event("evaluator.decision", evaluator="tests", action=action)
        if not failing:
            return
        brief += f"\nYour last patch failed: {', '.join(failing)}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "slug.py").write_text(MODULE, encoding="utf-8")
        (folder / "test_slug.py").write_text(TESTS, encoding="utf-8")
        with afterlog.span("fix slug() (the model is a script)", kind="agent"):
            fix(folder)


if __name__ == "__main__":
    main()
