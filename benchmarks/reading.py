"""Time the usual reading commands on a generated store of a million records.

    python benchmarks/reading.py [RECORDS]

Each time is for a whole process, including Python's start-up.
"""

import sys
from pathlib import Path

import harness
import stores
from harness import AFTERLOG, command_job, elapsed, folder_bytes, heading, row, warm_command_row

from afterlog.model.times import now

RULES = """
[[check]]
never = { contains = "no such text" }
[[check]]
max_wait = "100%"
[[check]]
no_symptoms = ["crashed"]
"""
COMMANDS = (
    ("runs",),
    ("show", "RUN"),
    ("events", "--tail", "20"),
    ("report", "RUN"),
    ("report", "--scope", "project-1"),
    ("report", "--since", "30d"),
    ("cost",),
    ("cost", "--by", "model", "--since", "3d"),
    ("why", "RUN"),
    ("why", "--scope", "project-1"),
    ("check", "RUN"),
    ("diff", "PREVIOUS", "RUN"),
    ("search", stores.RARE_WORD),
    ("search", "error"),
    ("search", "src/no/such_file.py"),
    ("sql", "SELECT model, sum(output_tokens) FROM runs GROUP BY model"),
    ("sql", "SELECT name, count(*) FROM spans WHERE status = 'error' GROUP BY name"),
    ("sql", "SELECT run, name, duration_ms FROM spans ORDER BY duration_ms DESC LIMIT 10"),
)
COMMANDS_AFTER_A_NEW_RUN = (("runs",), ("cost",), ("report", "--scope", "project-1"))


def measure(store: Path, records: int) -> None:
    runs = stores.build(store, records)
    file_bytes = folder_bytes(store)
    heading(f"{records:,} records: {len(runs):,} runs in 20 scopes, {file_bytes / 1e6:.0f} MB")
    seconds = elapsed(command_job(AFTERLOG, "runs"))
    row("The first `runs`, which builds the index", f"{seconds:.1f} s")

    run_ids = {"RUN": runs[-1], "PREVIOUS": runs[-2]}
    for command in COMMANDS:
        arguments = [run_ids.get(argument, argument) for argument in command]
        warm_command_row(f"`{' '.join(command)}`", arguments)
    row("Index size after these commands", f"{(folder_bytes(store) - file_bytes) / 1e6:.0f} MB")

    generator = stores.RunGenerator(seed=2)

    def add_run() -> None:
        stores.write_run(store, "project-1", generator.run("project-1", now(), 500))

    for command in COMMANDS_AFTER_A_NEW_RUN:
        warm_command_row(f"`{' '.join(command)}`, after one new run", command, prepare=add_run)


if __name__ == "__main__":
    with harness.sandbox() as folder:
        (folder / "afterlog.toml").write_text(RULES)
        measure(folder / "store", int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
