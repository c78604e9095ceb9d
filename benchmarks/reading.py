"""How soon each reading command answers, how fast the index is built, and how large it is.

    python benchmarks/reading.py [SHAPE ...]

With no shape it measures them all. A command's time is for a whole process, with every part of the
index that it needs already built, and its answer already kept unless the row says otherwise.
"""

import os
import re
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median_low

import harness
import stores
from harness import AFTERLOG, PYTHON_PASS, call, heading, medians, row

import afterlog
from afterlog.model.records import START, Record
from afterlog.model.times import SECOND, format_timestamp, now

WARM, LARGE_RUN, SPANS = "14x", "100x", 50_000
RULES = """
[[check]]
never = { contains = "no such text" }
[[check]]
max_wait = "100%"
[[check]]
no_symptoms = ["crashed"]
"""
EVERYDAY = (
    ("runs",),
    ("report", "--scope", "project-1"),
    ("report", "--scopes"),
    ("cost",),
    ("search", stores.NEEDLE),
)


def million(store: Path) -> None:
    *_, before, run = runs = stores.build(store)
    heading(f"A million events: {len(runs):,} runs in 20 scopes")
    building(store)
    built_on_first_use(store)
    commands(
        *EVERYDAY,
        ("show", run),
        ("events", "--tail", "20"),
        ("report", run),
        ("report", "--rules"),
        ("report", "--since", "30d"),
        ("cost", "--by", "run"),
        ("cost", "--since", "3d"),
        ("why", run),
        ("why", "--scope", "project-1"),
        ("check", run),
        ("diff", before, run),
        ("search", "error"),
        ("search", "in no file at all"),
        ("search", "of the error to return"),
        ("search", "src/no/such_file.py"),
        ("search", "配置文件"),
        ("search", "qz"),
        ("search", "file at"),
        ("sql", "SELECT model, sum(output_tokens) FROM runs GROUP BY model"),
        ("sql", "SELECT name, count(*) FROM spans WHERE status = 'error' GROUP BY name"),
        ("sql", "SELECT model, sum(output_tokens) FROM spans GROUP BY model"),
        ("sql", "SELECT name, avg(duration_ms) FROM spans WHERE kind = 'tool' GROUP BY name"),
        ("sql", "SELECT stage, sum(cost_usd) FROM spans WHERE kind = 'model' GROUP BY stage"),
        ("sql", "SELECT day, sum(output_tokens) FROM spans GROUP BY day"),
        ("sql", "SELECT scope, kind, count(*) FROM spans GROUP BY scope, kind"),
        ("sql", "SELECT run, name, duration_ms FROM spans ORDER BY duration_ms DESC LIMIT 10"),
        ("sql", "SELECT * FROM spans ORDER BY start DESC LIMIT 10"),
        ("sql", "SELECT name, count(*) FROM spans WHERE start > date('now', '-3 days') GROUP BY 1"),
        ("sql", f"SELECT * FROM spans WHERE run = '{run}'", "--json"),
        ("sql", "SELECT type, count(*) FROM events GROUP BY type"),
        target=WARM,
    )
    author = stores.Author(seed=2)
    commands(
        ("runs",),
        ("cost",),
        ("report", "--scope", "project-1"),
        ("report", "--since", "30d"),
        before=lambda: stores.add(store, "project-1", author.run("project-1", now(), 500)),
        note="after one new run",
    )


def large_runs(store: Path) -> None:
    heading(f"Runs of {SPANS:,} spans, with no answer kept")

    def forget() -> None:
        with closing(sqlite3.connect(store / "index.db")) as db, db:
            db.execute("DELETE FROM memos")

    for number, shape in enumerate(("flat", "deep", "overlapping", "loop")):
        run, other = f"{number}a" * 16, f"{number}b" * 16
        for one in (run, other):
            stores.add(store, shape, stores.one_shape(one, shape, SPANS))
        call(AFTERLOG, "runs")()
        commands(("report", run), before=forget, note=shape, target=LARGE_RUN, rounds=3)
        others = ("show", run), ("why", run), ("check", run), ("diff", run, other)
        commands(*others, note=shape, rounds=2)


def live_run(store: Path) -> None:
    heading(f"An agent's run of over {SPANS:,} spans that is still growing")
    root, *rest = stores.Author().run("project-1", now() - 10**6 * SECOND, 138_000)
    stores.add(store, "project-1", [root, *rest[:-1]])

    def one_more_span() -> None:
        span = os.urandom(8).hex()
        start = Record(
            v=1, ts=format_timestamp(now()), type=START, run=root.run, span=span, parent=root.span
        )
        stores.add(store, "project-1", [start])

    call(AFTERLOG, "runs")()
    one_more_span()
    seconds, _ = timed(store, lambda opened: opened.runs(limit=1))
    row("The first read after it is seen to grow", f"{seconds:.1f} s")
    commands(("runs",), ("show",), ("report",), before=one_more_span, note="after one new span")


def tiny_runs(store: Path) -> None:
    runs = stores.build(store, 400_000, per_run=4)
    other_shape(store, f"{len(runs):,} tiny runs")


def many_scopes(store: Path) -> None:
    stores.build(store, 200_000, per_run=50, scopes=1000)
    other_shape(store, "1,000 scopes")


def run_layout(store: Path) -> None:
    runs = stores.build(store, 240_000, per_run=20, layout="run")
    other_shape(store, f"A pair of files for each of {len(runs):,} runs")


def large_values(store: Path) -> None:
    author = stores.Author(long_outputs=0.3, long_words=25_000)
    stores.build(store, 20_000, author=author)
    other_shape(store, "Outputs of 150 kB")


def other_shape(store: Path, title: str) -> None:
    heading(title)
    building(store)
    commands(*EVERYDAY)


def building(store: Path) -> None:
    """The part of the index that every command waits for."""
    events = sum(path.read_bytes().count(b"\n") for path in store.rglob("*.ndjson"))
    tries = []
    for _ in range(3):
        (store / "index.db").unlink(missing_ok=True)
        tries.append(timed(store, lambda opened: opened.runs(limit=1)))
    seconds, size = median_low(tries)
    stored = sum(path.stat().st_size for path in (store / "traces").glob("*/*"))
    ours = f"{seconds:.1f} s, {events / seconds:,.0f} events a second, {size / 1e6:.0f} MB"
    row(
        "Indexing runs and spans",
        ours,
        f"the files, {stored / 1e6:.0f} MB",
        target="300,000 a second",
    )


def built_on_first_use(store: Path) -> None:
    parts: dict[str, Callable[[afterlog.Store], object]] = {
        "`search` indexes the text": lambda opened: opened.search(stores.NEEDLE, limit=1),
        "`sql` on spans makes their rows": lambda opened: opened.sql("SELECT max(id) FROM spans"),
        "`sql` on events makes theirs": lambda opened: opened.sql("SELECT max(id) FROM events"),
        "`report` of all scopes reads every span": lambda opened: opened.report_scope(limit=1),
    }
    for name, job in parts.items():
        seconds, size = timed(store, job)
        row(f"The first {name}", f"{seconds:.1f} s, {size / 1e6:.0f} MB more")


def timed(store: Path, job: Callable[[afterlog.Store], object]) -> tuple[float, int]:
    """Seconds, and how many bytes the index grew by."""
    index = store / "index.db"
    size, began = index.stat().st_size if index.exists() else 0, time.perf_counter()
    with afterlog.Store(store) as opened:
        job(opened)
    return time.perf_counter() - began, index.stat().st_size - size


def commands(
    *lines: tuple[str, ...],
    target: str = "",
    before: Callable[[], None] = lambda: None,
    note: str = "",
    rounds: int = 5,
) -> None:
    for words in lines:
        job = call(AFTERLOG, *words)
        job()
        jobs = {"before": before, "ours": job, "python": PYTHON_PASS}
        _, taken, python = medians(jobs, rounds).values()
        label = re.sub("[0-9a-f]{32}", "RUN", " ".join(words))
        row(
            f"`{label}`{note and ', '}{note}",
            f"{taken * 1000:.0f} ms",
            f"`python -c pass` {python * 1000:.0f} ms",
            f"{taken / python:.0f}x",
            target,
        )


SHAPES = (million, large_runs, live_run, tiny_runs, many_scopes, run_layout, large_values)

if __name__ == "__main__":
    named = {shape.__name__: shape for shape in SHAPES}
    if set(sys.argv[1:]) - set(named):
        sys.exit(f"The shapes are: {', '.join(named)}")
    for name in sys.argv[1:] or named:
        with harness.sandbox() as folder:
            (folder / "afterlog.toml").write_text(RULES)
            named[name](folder / "store")
