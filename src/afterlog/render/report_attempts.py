"""Renders a report's series of attempts, and the table of rules."""

from collections.abc import Iterator, Sequence

from afterlog.analysis.attempts import Attempt, Rule, Series
from afterlog.analysis.report import Report
from afterlog.render import units
from afterlog.render.report_parts import ids_of, more, right, section
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table


def attempts_view(report: Report, limit: int | None) -> Iterator[Block]:
    """Render the report's series of attempts, and at most `limit` of its rules."""
    yield from _retries([series for series in report.series if not series.checked], report)
    for series in report.series:
        if series.checked:
            yield from _series(series, report)
    yield from more(report.series_count - len(report.series), "series")
    if report.rules:
        yield from section("Rules", _rules(report.rules[:limit], indent=2, scopes=False))
        yield from more(len(report.rules) - len(report.rules[:limit]), "rules")


def rules_view(rules: Sequence[Rule], limit: int | None = None) -> Iterator[Block]:
    """Render at most `limit` rules that fired, and then the declared rules that never did."""
    fired = [row for row in rules if row.fired]
    never_fired: list[list[Cell]] = [
        [row.rule, Styled(row.about or "", "dim")] for row in rules if not row.fired
    ]
    yield _rules(fired[:limit])
    yield from more(len(fired) - len(fired[:limit]), "rules")
    if never_fired:
        table = Table([Column(least=20), Column(least=10)], never_fired, 2)
        yield from section("Declared, and never fired", table)[0 if fired else 1 :]


def _rules(rules: Sequence[Rule], *, indent: int = 0, scopes: bool = True) -> Table:
    figures = right("fired", "fixed next", "still firing", "came back", "scopes")
    rows: list[list[Cell]] = [
        [
            row.rule,
            *(f"{count:,}" for count in (row.fired, row.fixed, row.still, row.returned)),
            str(row.scopes) if scopes else "",
            Styled(row.about or "", "dim"),
        ]
        for row in rules
    ]
    return Table([Column("rule", least=20), *figures, Column("about", least=8)], rows, indent)


def _retries(unchecked: Sequence[Series], report: Report) -> list[Block]:
    """Render series that have no findings to compare, by their length and last status."""
    rows: list[list[Cell]] = [
        [
            series.name,
            units.plural(series.count, "attempt"),
            Styled(ids_of(series.attempts[-1].run, series.attempts[-1].span, report), "cyan"),
            ["last: ", units.status(series.attempts[-1].status)],
        ]
        for series in unchecked
    ]
    columns = [Column(least=12), Column(right=True), Column(), Column()]
    return section("Tried more than once", Table(columns, rows, 2))


def _series(series: Series, report: Report) -> Iterator[Block]:
    first = series.count - len(series.attempts) + 1
    rows: list[list[Cell]] = []
    for number, attempt in enumerate(series.attempts, first):
        ids = Styled(ids_of(attempt.run, attempt.span, report), "cyan")
        outcome = (units.status(attempt.status), units.duration(attempt.duration_ms))
        change, *others = _changes(attempt)
        rows.append([str(number), ids, *outcome, change])
        rows += [["", "", "", "", other] for other in others]
    columns = [Column(right=True), Column(), Column(), Column(right=True), Column(least=20)]
    latest = f", the latest {len(series.attempts)}" if first > 1 else ""
    title = f"{series.name}: {units.plural(series.count, 'attempt')}{latest}"
    yield from section(title, Table(columns, rows, 2))
    if series.not_converging:
        yield Line(Styled(f"  Not converging: {series.not_converging}", "yellow"))


def _changes(attempt: Attempt) -> list[Cell]:
    """Return a line for each group of rules: came back, new, still firing and fixed."""
    if attempt.findings is None:
        return [Styled("not checked", "dim")]
    known = {*attempt.still, *attempt.returned}
    groups = (
        ("came back", attempt.returned, "red"),
        ("new", [rule for rule in attempt.rules if rule not in known], "yellow"),
        ("still", attempt.still, "yellow"),
        ("fixed", attempt.fixed, "green"),
    )
    lines: list[Cell] = [] if attempt.findings else [Styled("clean", "green")]
    for word, rules, style in groups:
        if rules:
            lines.append([Styled(f"{word} ", style), ", ".join(rules)])
    return lines
