"""Compare afterlog's tokens and dollars with ccusage's, by model, on real coding agents' sessions.

Each HOME is a home folder with Claude Code, Codex or Gemini CLI sessions, such as your own. It is
only read: the sessions are copied to a temporary folder, and both tools run there with no network.
A `+` marks a cost that afterlog knows to be a lower bound.

Needs Linux and npm.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import harness
from harness import AFTERLOG, command_job
from sessions import SESSION_FOLDERS, install_ccusage

CCUSAGE_NAMES = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
    "cost_usd": "cost",
}
TOKENS = tuple(CCUSAGE_NAMES)[:-1]
ALL = "All"

Totals = defaultdict[str, Counter[str]]
"""The tokens and the cost of each model, and of `ALL`."""


def our_totals() -> Totals:
    totals: Totals = defaultdict(Counter)
    command_job(AFTERLOG, "import")()
    for line in command_job(AFTERLOG, "cost", "--by", "model", "--json")().stdout.splitlines():
        row = json.loads(line)
        figures = {name: row["tokens"][name] or 0 for name in TOKENS}
        figures |= {"cost_usd": row["cost_usd"] or 0, "lower_bound": row["lower_bound"]}
        for model in (row["model"] or "unknown", ALL):
            totals[model].update(figures)
    return totals


def their_totals(ccusage: Path) -> Totals:
    totals: Totals = defaultdict(Counter)
    report = json.loads(command_job(ccusage, "monthly", "--offline", "--json")().stdout)
    for row in (row for month in report["monthly"] for row in month["modelBreakdowns"]):
        for model in (row["modelName"], ALL):
            totals[model].update({ours: row[theirs] for ours, theirs in CCUSAGE_NAMES.items()})
    return totals


def print_table(ours: Totals, theirs: Totals) -> None:
    """Print each model's tokens, with our difference from ccusage where there is one."""
    print("| Model | Input | Output | Cache read | Cache write | afterlog | ccusage |")
    print("|---" * 7 + "|")
    for model in [*sorted({*ours, *theirs} - {ALL}), ALL]:
        our, their = ours[model], theirs[model]
        differences = ((our[name], our[name] - their[name]) for name in TOKENS)
        cells = [f"{count:,} ({more:+,})" if more else f"{count:,}" for count, more in differences]
        cells += [f"${our['cost_usd']:,.2f}" + ("+" if our["lower_bound"] else "")]
        print(f"| {model} | {' | '.join(cells)} | ${their['cost_usd']:,.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path, nargs="+", metavar="HOME")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sources = [
        (source.resolve() / folder, folder)
        for source in options.homes
        for folder in SESSION_FOLDERS
        if (source / folder).is_dir()
    ]
    if not sources:
        parser.error(f"no HOME has any of {', '.join(SESSION_FOLDERS)}")

    ccusage = install_ccusage()
    if not options.in_namespace:
        command = harness.offline([sys.executable, __file__, "--in-namespace", *sys.argv[1:]])
        sys.exit(subprocess.call(command))

    with harness.sandbox() as home:
        for source, folder in sources:
            shutil.copytree(source, home / folder, dirs_exist_ok=True)
        print_table(our_totals(), their_totals(ccusage))


if __name__ == "__main__":
    main()
