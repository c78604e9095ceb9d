"""Run every benchmark, or the named ones, and print their tables as Markdown."""

import argparse
import platform
import subprocess
import sys
from pathlib import Path

import harness

FOLDER = Path(__file__).parent
NOT_BENCHMARKS = {"all", "harness", "stores", "traffic"}
NEEDS_INPUT = {"sessions", "totals"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a script here, without .py")
    parser.add_argument("--sessions", metavar="HOME", help="first run sessions.py on this folder")
    options = parser.parse_args()

    scripts = {path.stem for path in FOLDER.glob("*.py")} - NOT_BENCHMARKS - NEEDS_INPUT
    benchmarks = {"sessions": [options.sessions]} if options.sessions else {}
    for name in options.names or sorted(scripts):
        benchmarks.setdefault(name, [])

    startup = harness.medians({"pass": harness.PYTHON_PASS})["pass"]
    print(f"CPython {platform.python_version()}; `python -c pass` takes {startup * 1000:.1f} ms.")
    failed = []
    for name, arguments in benchmarks.items():
        sys.stdout.flush()
        if subprocess.run([sys.executable, FOLDER / f"{name}.py", *arguments]).returncode:
            failed.append(name)
    sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
