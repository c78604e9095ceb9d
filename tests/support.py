"""What many tests need: the real command, real Python processes, and records made by hand."""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from afterlog.config.settings import Privacy
from afterlog.model.records import END, START, Record
from afterlog.model.times import SECOND, format_timestamp, parse_timestamp
from afterlog.storage.writer import Writer

ROOT = Path(__file__).parent.parent
CORPUS = ROOT.parent / "shared" / "corpus"
AFTERLOG = str(Path(sys.executable).with_name("afterlog"))
T0 = parse_timestamp("2026-12-01T12:00:00Z")
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")


class Cli:
    """Runs the installed command. `code` is the exit code to expect, or None for any."""

    def __call__(self, *args, code=0, **options):
        options.setdefault("text", True)
        done = subprocess.run([AFTERLOG, *map(str, args)], capture_output=True, **options)
        assert code in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def json(self, *args, **options):
        lines = self(*args, "--json", **options).stdout.split("\n")
        return [json.loads(line) for line in lines if line]


def python(code):
    """The arguments that run some code, with afterlog imported, in a new process."""
    return [sys.executable, "-c", "import afterlog\n" + textwrap.dedent(code)]


def stored_bytes(store_path):
    """Everything in every file of a store."""
    return b"\n".join(path.read_bytes() for path in store_path.rglob("*") if path.is_file())


def outline(trace):
    return [(span.depth, span.kind, span.name, span.status) for span in trace.spans]


def stored_lines(store_path):
    return [line for p in store_path.rglob("*.ndjson") for line in p.read_bytes().splitlines()]


def run_id(number):
    return f"{number:x}".ljust(32, "a")


def span_id(number):
    return f"{number:016x}"


def record(type, at, run=1, span=None, parent=None, **fields):
    """A record `at` seconds after T0. Runs and spans go by number."""
    span, parent = (number and span_id(number) for number in (span, parent))
    ts = format_timestamp(T0 + round(at * SECOND))
    return Record(
        v=1, ts=ts, type=type, run=run and run_id(run), span=span, parent=parent, **fields
    )


def span(number, name, start, end, *, parent=None, run=1, status="ok", error=None, **fields):
    """A span's start and, unless `end` is None, its end."""
    records = [record(START, start, run, number, parent, name=name, **fields)]
    if end is not None:
        records.append(record(END, end, run, number, status=status, error=error))
    return records


def write(store_path, *groups, scope="test"):
    """Store some records, or lists of them."""
    records = [one for group in groups for one in (group if isinstance(group, list) else [group])]
    Writer(store_path, scope, Privacy()).write_all(records)
