"""Import and query real coding agents' sessions, compared with agentsview and ccusage.

HOME is a home folder with Claude Code, Codex or Gemini CLI sessions, such as your own. It is only
read: the sessions are copied to a temporary folder, and every tool runs there with no network.
Other agents' sessions are not copied, so agentsview and afterlog import the same files.

Needs Linux, npm, and free temporary space of about ten times the sessions' size.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import harness
import stores
from harness import AFTERLOG, command_job, folder_bytes, heading, medians, row, warm_command_row

SESSION_FOLDERS = (".claude/projects", ".codex/sessions", ".codex/archived_sessions", ".gemini/tmp")
ALL_RUNS = ("--since", "2000-01-01")
# A search with no hits cannot stop early, so it needs all the text to be indexed or read.
ABSENT_SEARCH = ("search", "quaternion slerp overflowed")
DATA_QUERY = (
    "SELECT name, count(*) FROM spans "
    "WHERE json_extract(data, '$.input.command') LIKE '%git commit%' GROUP BY name"
)
WARM_COMMANDS = {
    "`search` for a phrase with no hits": ABSENT_SEARCH,
    "`search 'permission denied'`": ("search", "permission denied"),
    "`search error`": ("search", "error"),
    "`sql` that filters on `data`": ("sql", DATA_QUERY, "--timeout", "300"),
    "`report` on all runs": ("report", *ALL_RUNS),
    "`why` on all runs": ("why", *ALL_RUNS),
    "`context` on all runs": ("context", *ALL_RUNS),
    "`cost`": ("cost",),
}

Command = Sequence[object]


class ImportResult(NamedTuple):
    seconds: float
    peak_memory: int
    stored_bytes: int


def install_peers() -> tuple[Path, Path]:
    """Return the agentsview and ccusage executables, installing them on first use."""
    venv = harness.peer_environment("agentsview", "agentsview==0.46.1")
    return next(venv.glob("lib/*/site-packages/agentsview/bin/agentsview")), install_ccusage()


def install_ccusage() -> Path:
    """Return the ccusage executable, installing it on first use."""
    folder = harness.PEERS / ".venv-ccusage"
    ccusage = folder / "node_modules" / ".bin" / "ccusage"
    if not ccusage.exists():
        command_job("npm", "install", "--ignore-scripts", "--prefix", folder, "ccusage@20.0.24")()
    return ccusage


def resident_bytes(pid: int) -> int:
    """Return the resident memory of a process and its descendants, or 0 if it has exited."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own_bytes = pages * os.sysconf("SC_PAGE_SIZE")
        return own_bytes + sum(resident_bytes(int(child)) for child in children)
    return 0


def first_import(commands: Sequence[Command], store: Path) -> ImportResult:
    """Delete the store, then measure the commands that build it again."""
    shutil.rmtree(store, ignore_errors=True)
    peak_memory, started = 0, time.perf_counter()
    for command in commands:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak_memory = max(peak_memory, resident_bytes(process.pid))
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
    return ImportResult(time.perf_counter() - started, peak_memory, folder_bytes(store))


def median_result(results: list[ImportResult]) -> ImportResult:
    return ImportResult(*map(statistics.median, zip(*results, strict=True)))


def compare_imports(home: Path, agentsview: Path, rounds: int) -> None:
    import_and_search = [(AFTERLOG, "import"), (AFTERLOG, *ABSENT_SEARCH)]
    our_results, their_results = [], []
    for _ in range(rounds):
        our_results.append(first_import(import_and_search, home / "store"))
        their_results.append(first_import([(agentsview, "sync")], home / ".agentsview"))
    ours, theirs = median_result(our_results), median_result(their_results)

    def size_row(work: str, our_bytes: int, their_bytes: int) -> None:
        baseline = f"agentsview {their_bytes / 1e6:,.0f} MB"
        row(work, f"{our_bytes / 1e6:,.0f} MB", baseline, f"{our_bytes / their_bytes:.2f}x as much")

    speed_row("Import and the first search", ours.seconds, "agentsview sync", theirs.seconds)
    size_row("Peak memory, all processes", ours.peak_memory, theirs.peak_memory)
    size_row("Stored, with the index", ours.stored_bytes, theirs.stored_bytes)
    command_job(AFTERLOG, "sql", DATA_QUERY, "--timeout", "300")()
    size_row("Stored, after `sql` too", folder_bytes(home / "store"), theirs.stored_bytes)


def compare_cost_reports(agentsview: Path, ccusage: Path) -> None:
    jobs = {
        "afterlog": command_job(AFTERLOG, "cost"),
        "agentsview": command_job(agentsview, "usage", "daily", "--offline", "--all", "--no-sync"),
        "ccusage": command_job(ccusage, "daily", "--offline"),
    }
    medians(jobs, rounds=1)  # warm up
    times = medians(jobs, rounds=5)
    for peer in ("agentsview", "ccusage"):
        speed_row("Cost report, warm", times["afterlog"], peer, times[peer])
    their_report = json.loads(command_job(ccusage, "daily", "--offline", "--json")().stdout)
    their_tokens = their_report["totals"]["outputTokens"]
    row("Output tokens counted", f"{runs_and_output_tokens()[1]:,}", f"ccusage {their_tokens:,}")


def speed_row(work: str, ours: float, peer: str, theirs: float) -> None:
    row(work, f"{ours:.2f} s", f"{peer} {theirs:.2f} s", f"{theirs / ours:.2f}x as fast")


def runs_and_output_tokens() -> tuple[int, int]:
    lines = command_job(AFTERLOG, "runs", "--json")().stdout.splitlines()
    return len(lines), sum(json.loads(line)["tokens"]["output"] or 0 for line in lines)


def measure_warm_commands(title: str, rounds: int) -> None:
    heading(title)
    for label, arguments in WARM_COMMANDS.items():
        warm_command_row(label, arguments, rounds=rounds)


def measure_larger_store(home: Path, scale: int) -> None:
    """Repeat the warm commands on a store that holds `scale` copies of every run.

    The copies repeat the same text, so an index that stores equal text once has less to do than
    it would with that many different sessions.
    """
    runs, tokens = runs_and_output_tokens()
    larger = home / "larger-store"
    for number in range(scale):
        stores.copy_with_new_ids(home / "store", larger, number)
    os.environ["AFTERLOG_DIR"] = str(larger)
    if runs_and_output_tokens() != (runs * scale, tokens * scale):
        sys.exit("The copies were not counted as separate runs and calls.")
    title = f"Warm commands on {scale} copies: {runs * scale:,} runs"
    measure_warm_commands(title, rounds=3)
    row("Stored, with the index", f"{folder_bytes(larger) / 1e6:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, metavar="HOME")
    parser.add_argument("--rounds", type=int, default=3, help="imports for each tool (3)")
    parser.add_argument("--scale", type=int, default=10, help="size of the larger store (10)")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    source = options.home.resolve()
    folders = [folder for folder in SESSION_FOLDERS if (source / folder).is_dir()]
    if not folders:
        parser.error(f"{source} has none of {', '.join(SESSION_FOLDERS)}")

    agentsview, ccusage = install_peers()
    if not options.in_namespace:  # One namespace for the whole run keeps its set-up out of timings.
        command = harness.offline([sys.executable, __file__, "--in-namespace", *sys.argv[1:]])
        sys.exit(subprocess.call(command))

    with harness.sandbox() as home:
        for folder in folders:
            shutil.copytree(source / folder, home / folder)
        heading(f"Real sessions: {folder_bytes(home) / 1e6:,.0f} MB")
        compare_imports(home, agentsview, options.rounds)
        compare_cost_reports(agentsview, ccusage)
        measure_warm_commands(f"Warm commands: {runs_and_output_tokens()[0]:,} runs", rounds=5)
        if options.scale > 1:
            measure_larger_store(home, options.scale)


if __name__ == "__main__":
    main()
