"""Time pushing to ClickHouse and reading from it, with the embedded engine.

python benchmarks/clickhouse.py [SPANS]

The default of 10 million spans takes about five minutes. One store of up to 3 million records is
generated, then pushed repeatedly with new run ids, as if from many hosts. The copies keep their
times, which all lie within 25 days. Memory is measured after the first push and after the last.
The commands that read every span are in clickhouse_memory.py.
"""

import json
import math
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import chdb
import stores
from harness import AFTERLOG, heading, medians, row, sandbox

import afterlog

_RECORDS_PER_SPAN = 2.7
_COMMANDS = (
    "runs",
    "show latest",
    "cost",
    "runs --json",
    "cost --by scope",
    "cost --by run",
    "events --tail 20",
)
# A child's peak starts at its parent's size, so a small process starts the one that is measured.
_PEAK_MEMORY_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def peak_mb(*command: str) -> float:
    result = subprocess.run(
        [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *command], check=True, capture_output=True
    )
    return int(result.stdout) / 1024


def memory(folder: Path, url: str) -> dict[str, float]:
    """Return each command's peak megabytes, client and engine, above those of an idle engine."""
    idle = peak_mb(sys.executable, "-c", f"import chdb; chdb.connect('{folder}/engine')")
    return {line: peak_mb(AFTERLOG, *line.split(), "--store", url) - idle for line in _COMMANDS}


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def push_all(folder: Path, url: str, spans: int) -> tuple[int, dict[str, float]]:
    """Push the copies. Return their number, and the commands' memory after the first push."""
    records = round(spans * _RECORDS_PER_SPAN)
    copies = math.ceil(records / 3_000_000)
    stores.build(folder / "first", records // copies)
    rates, sent, seconds, cpu = [], 0, 0.0, 0.0
    for number in range(copies):
        store = folder / f"host-{number}"
        stores.copy_with_new_ids(folder / "first", store, number)
        command = [AFTERLOG, "push", url, "--json", "--store", str(store)]
        started, used = time.perf_counter(), cpu_seconds()
        pushed = json.loads(subprocess.check_output(command))["records"]
        taken = time.perf_counter() - started
        rates.append(pushed / taken)
        sent, seconds, cpu = sent + pushed, seconds + taken, cpu + cpu_seconds() - used
        shutil.rmtree(store)
        if not number:
            initial_memory = memory(folder, url)
    row("CPU for a record, engine and client", f"{cpu / sent * 1e6:.1f} µs")
    spread = f"first store {rates[0]:,.0f}, last {rates[-1]:,.0f}"
    row(f"push {sent:,} records", f"{sent / seconds:,.0f} a second", spread)
    return copies, initial_memory


def read_all(folder: Path, url: str) -> None:
    with afterlog.Store(url) as team:
        runs, span_count = team.sql("SELECT count(*), sum(spans) FROM runs").rows[0]
        run = team.runs(limit=1, offset=runs // 2)[0].id
        queries = {
            "runs": lambda: team.runs(limit=20),
            "show RUN": lambda: team.trace(run),
            "cost": team.cost,
            "cost --by scope": lambda: team.cost("scope"),
            "cost --by run": lambda: team.cost("run", limit=31),
            "events --tail 20": lambda: list(team.events(tail=20)),
        }
        query = "SELECT kind, count(*), sum(cost_usd) FROM spans GROUP BY kind"
        slow = {
            "search": lambda: team.search(stores.RARE_WORD, limit=20),
            "sql, cost of every span": lambda: team.sql(query, seconds=120),
        }
        times, once = medians(queries, rounds=3), medians(slow, rounds=1)
    engine = chdb.connect(f"{folder}/engine")
    on_disk = int(engine.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active").bytes())
    engine.close()
    row(
        f"on disk, {span_count:,} spans in {runs:,} runs",
        f"{on_disk / span_count:.0f} bytes a span",
    )
    for name, seconds in times.items():
        row(f"{name}, engine and client", f"{seconds:.2f} s")
    for name, seconds in once.items():
        row(name, f"{seconds:.2f} s")


def main(spans: int) -> None:
    with sandbox() as folder:
        url = f"chdb://{folder}/engine"
        heading(f"ClickHouse, embedded: {spans:,} spans")
        copies, initial_memory = push_all(folder, url, spans)
        read_all(folder, url)
        for name, mb in memory(folder, url).items():
            baseline = f"{initial_memory[name]:.0f} MB with 1/{copies} of the table"
            row(f"{name}, memory beyond the idle engine", f"{mb:.0f} MB", baseline)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
