"""Renders the verdicts of `check`: every rule for one run, and only the failures for many."""

from collections.abc import Iterator
from itertools import chain, islice

from afterlog.model.verdicts import Checked, Checking, Verdict
from afterlog.render import units
from afterlog.render.text import Block, Line, Styled
from afterlog.render.why import evidence, run_heading, sentence

_STYLES = {"broken": "bold red", "unknown": "bold yellow", "passed": "green", "skipped": "dim"}
_INDENT = 11


def check(checked: Checked) -> Iterator[Block]:
    """Render the verdicts on one run."""
    return checking_view(Checking([checked]))


def checking_view(checking: Checking, *, most: int | None = None) -> Iterator[Block]:
    """Render the verdicts on at most `most` runs, and a last line that counts all the runs."""
    parts = iter(checking)
    first = list(islice(parts, 2))
    has_many_runs = len(first) > 1
    listed = (
        (part.runs[0], verdicts)
        for part in chain(first, parts)
        if (
            verdicts := [
                verdict for verdict in part.verdicts if verdict.failed or not has_many_runs
            ]
        )
    )
    for run, verdicts in islice(listed, most):
        yield run_heading(run)
        for verdict in verdicts:
            yield from _verdict(verdict)
        yield Line()
    if more := sum(1 for _ in listed):
        yield Line(Styled(f"and {units.plural(more, 'more run')} that failed", "dim"))
    results = checking.results
    summary = ", ".join(f"{results[result]:,} {result}" for result in _STYLES if results[result])
    summary += f" in {units.plural(checking.runs, 'run')}" if has_many_runs else ""
    if checking.passed:
        yield Line([Styled("Passed", "bold green"), f": {summary}."])
    elif checking.first_failure:
        yield Line([Styled("Failed", "bold red"), f": {summary}."])
    else:
        yield Line([Styled("Failed", "bold red"), ": no rule applied, so nothing was checked."])


def _verdict(verdict: Verdict) -> Iterator[Block]:
    result = Styled(f"  {verdict.result}".ljust(_INDENT), _STYLES[verdict.result])
    yield Line([result, Styled(verdict.rule, "bold" if verdict.failed else "")], never_cut=True)
    yield sentence(verdict.message, _INDENT)
    if verdict.failed:
        yield from evidence(verdict.spans, verdict.command, _INDENT)
