"""Time filtering, sorting, adding up and comparing on a store of 100,000 labelled runs.

    python benchmarks/labels.py [RUNS]

Each run is a request to a service: one of 1,000 users, one of two prompt versions, two model calls
and a tool call. Half of the runs have a score. Each time is for a whole process.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import harness
from harness import AFTERLOG, command_job, elapsed, heading, row, warm_command_row
from stores import write_run

from afterlog.model.labels import LABELS, SCORE
from afterlog.model.records import END, START, Record, Usage
from afterlog.model.times import SECOND, format_timestamp, now

COMMANDS = (
    ("runs", "--where", "user=u7"),
    ("runs", "--where", "prompt=v2", "--where", "helpful<1"),
    ("runs", "--sort", "duration"),
    ("runs", "--sort", "tokens"),
    ("runs", "--sort", "cost"),
    ("runs", "--where", "cost>0.05"),
    ("cost", "--by", "user"),
    ("cost", "--by", "month"),
    ("compare", "--by", "prompt"),
)
_DAYS = 25


def request(rng: random.Random, start_us: int) -> Iterator[Record]:
    """Yield the records of one run."""
    run, root = rng.randbytes(16).hex(), rng.randbytes(8).hex()
    ms, is_new = rng.lognormvariate(7.5, 0.6), rng.random() < 0.5

    def record(type: str, share: float, **fields: object) -> Record:
        ts = format_timestamp(start_us + round(ms * share * 1000))
        return Record(v=1, ts=ts, type=type, run=run, **fields)

    def step(share: float, **fields: object) -> Record:
        return record(END, share, span=rng.randbytes(8).hex(), parent=root, ms=ms / 4, **fields)

    labels = {"user": f"u{rng.randrange(1000)}", "prompt": "v2" if is_new else "v1"}
    labels["session"] = f"s{rng.randrange(20_000)}"
    yield record(START, 0, span=root, kind="agent", name="POST /chat", data={LABELS: labels})
    for share, model in ((0.3, "gpt-5-mini"), (0.9, "claude-sonnet-4-5")):
        usage = Usage(round(rng.lognormvariate(7.5 - is_new / 10, 1)), rng.randrange(20, 600))
        yield step(share, kind="model", name="chat", usage=usage, data={"model": model})
    error = "TimeoutError: no answer" if rng.random() < (0.03 if is_new else 0.05) else None
    outcome = {"status": "error" if error else "ok", "error": error}
    yield step(0.6, kind="tool", name="search", **outcome)
    yield record(END, 1, span=root, ms=ms, **outcome)
    if rng.random() < 0.5:
        score = {"name": "helpful", "value": int(rng.random() < 0.7)}
        yield record(SCORE, 9, id=rng.randbytes(8).hex(), data=score)


def build(store: Path, runs: int) -> None:
    rng, period = random.Random(1), _DAYS * 86_400 * SECOND
    first_start = now() - period - 3600 * SECOND
    for number in range(runs):
        write_run(store, "service", list(request(rng, first_start + period * number // runs)))


def measure(store: Path, runs: int) -> None:
    build(store, runs)
    heading(f"{runs:,} labelled runs")
    seconds = elapsed(command_job(AFTERLOG, "runs"))
    row("The first `runs`, which builds the index", f"{seconds:.1f} s")
    for command in COMMANDS:
        warm_command_row(f"`{' '.join(command)}`", command)


if __name__ == "__main__":
    with harness.sandbox() as folder:
        measure(folder / "store", int(sys.argv[1]) if sys.argv[1:] else 100_000)
