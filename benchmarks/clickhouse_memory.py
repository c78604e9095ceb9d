"""Measure the ClickHouse client's peak memory on one table, and on one four times as large.

python benchmarks/clickhouse_memory.py [RECORDS]

The engine is in this process, behind the tests' HTTP server, so none of its memory is counted.
The runs are short, because a client's memory is most likely to grow with their number.
"""

import shlex
import sys
import time
from pathlib import Path

import chdb
import stores
from clickhouse import peak_mb
from harness import AFTERLOG, ROOT, heading, row, sandbox

import afterlog

sys.path.append(str(ROOT / "tests" / "clickhouse"))
from engine_server import EngineServer

_RULES = "[[check]]\nmax_time = '24h'\n"
_COMMANDS = (
    "runs",
    "runs --json",
    "show",
    "events --json",
    f"search {stores.RARE_WORD} --json",
    "sql 'SELECT * FROM spans' --json --timeout 300",
    "cost",
    "cost --by run --json",
    "report --since 30d",
    "why --since 30d --json",
    "check --since 30d --json",
    "export",
)


def main(records: int) -> None:
    with sandbox() as folder, EngineServer(str(folder / "engine")) as server:
        engine = chdb.connect(server.location)  # or it would start anew for each request
        Path("afterlog.toml").write_text(_RULES)
        runs = {}
        for name, size in (("small", records // 4), ("large", records)):
            runs[name] = len(stores.build(folder / name, size, per_run=20))
            with afterlog.Store(folder / name) as store:
                store.push(server.url(name))
                store.runs(limit=1000)  # fill the price cache
        heading(f"ClickHouse over HTTP, the client's peak memory: {runs['large']:,} runs")
        for line in _COMMANDS:
            command = (AFTERLOG, *shlex.split(line), "--store")
            small, started = peak_mb(*command, server.url("small")), time.perf_counter()
            large = peak_mb(*command, server.url("large"))
            ours = f"{large:.0f} MB, in {time.perf_counter() - started:.1f} s"
            baseline = f"{small:.0f} MB with {runs['small']:,} runs"
            row(line, ours, baseline, f"{large / small:.2f}x")
        server.shutdown()
        engine.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 800_000)
