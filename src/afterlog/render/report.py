"""Renders the report of a run or a scope, and the tables of scopes and rules."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from afterlog.analysis.attempts import Attempt, RuleCounts, Series
from afterlog.analysis.permission_waits import LIKELY_WAIT
from afterlog.analysis.report import Cause, Group, Report, ScopeTotals, Step, Verb
from afterlog.analysis.timing import Split
from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table

ROWS = 10
"""How many rows of each table suit a screen."""

_TIME_CATEGORIES = ("model", "tool", "wait", "other")
_BAR_WIDTH = 30
_MIN_STEPS_TO_ABBREVIATE = 6
_COUNTS_SHOWN = 5
_RULE_STYLES = {"came back": "red", "fixed": "green", "not checked": "dim"}


def report_view(report: Report, limit: int | None = ROWS) -> Iterator[Block]:
    """Render a report, with at most `limit` rows in each table."""
    yield from _heading(report)
    yield from _time(report)
    yield from _failures(report, limit)
    if any(row.name for row in report.stages):
        yield from _groups("By stage", report.stages, "(no stage)", limit)
    tagged = [row for row in report.verbs if row.tagged]
    untagged = [row for row in report.verbs if not row.tagged]
    if len(report.agents) > 1:
        yield from _groups("By agent", report.agents, "(untagged)", limit)
    yield from _groups("By verb or tool", tagged or untagged, "", limit)
    yield from _groups("With no agent tag", untagged if tagged else [], "", limit)
    yield from _steps("Slowest steps, by their own time", report.slowest[:limit], report)
    yield from _critical_path(report)
    yield from _attempts(report, limit)


def scopes_table(rows: Sequence[ScopeTotals]) -> Table:
    """Return a table that compares scopes by time, failures and convergence."""
    figures = ("runs", "time", "model", "tool", "wait", "lost", "failures")
    columns = [
        Column("scope", min_width=10),
        *_right_columns(*figures),
        Column("cause", min_width=12, droppable=True),
    ]
    return Table(
        [*columns, *_right_columns("stuck", "age")],
        [
            [
                row.scope,
                f"{row.runs:,}",
                _duration(time.wall_us),
                *(_percent(us, time) for us in (*time.parts[:3], row.lost_us)),
                Styled(_number(row.failures), "red"),
                next(iter(row.causes), ""),
                Styled(_number(row.not_converging), "yellow"),
                Styled(units.age(row.start_us).removesuffix(" ago"), "dim"),
            ]
            for row, time in zip(rows, map(_time_without_idle, rows), strict=True)
        ],
    )


def _heading(report: Report) -> Iterator[Block]:
    yield Line(Styled(one_line(report.title, 500), "bold"), lines=2)
    facts: list[str | Styled] = [units.plural(report.runs, "run")]
    if report.run:
        facts = [
            "run ",
            Styled(short_id(report.run), "cyan"),
            " · ",
            units.status(report.status or ""),
        ]
    facts.append(f" · {_duration(report.time.wall_us)}")
    if report.agent:
        facts.append(f" of agent {report.agent}")
    if report.nested_runs:
        facts.append(f" · {units.plural(report.nested_runs, 'run')} shown inside a session")
    yield Line(facts)


def _time(report: Report) -> Iterator[Block]:
    time = _time_without_idle(report)
    if report.is_untimed:
        known = f"  tool {_duration(time.tool_us)}; the model's time is unknown"
        yield from (Line(), Line(Styled("Time", "bold")), Line(known))
        return
    rows: list[list[Cell]] = [
        [
            category,
            _duration(us),
            _percent(us, time),
            Styled("█" * _bar_length(us, time), _style(category) or "dim"),
        ]
        for category, us in zip(_TIME_CATEGORIES, time.parts, strict=True)
    ]
    if report.idle_us:
        note = Styled("waiting between turns, left out of the shares", "dim")
        rows.append(["idle", _duration(report.idle_us), "", note])
    yield from _section("Time", Table([Column(), *_right_columns("", ""), Column()], rows, 2))
    if report.untimed_runs:
        untimed = units.plural(report.untimed_runs, "run")
        yield Line(Styled(f"  The model's time is unknown in {untimed}.", "dim"))
    if lost := report.failed_us + report.repeated_us:
        parts = (("failed", report.failed_us), ("repeated", report.repeated_us))
        breakdown = " and ".join(f"{_duration(us)} in {word} work" for word, us in parts if us)
        yield Line(["  Lost: ", Styled(_percent(lost, time), "bold"), f" of the time, {breakdown}"])


def _time_without_idle(totals: Report | ScopeTotals) -> Split:
    """Leave out the waits between turns, or a session left open for days would be all waiting."""
    return totals.time + Split(wait_us=-totals.idle_us)


def _groups(
    title: str, groups: Sequence[Group], unnamed_label: str, limit: int | None
) -> list[Block]:
    figures = _right_columns("calls", "total", "median", "p95", "waiting", "failed", "cancelled")
    rows: list[list[Cell]] = [
        [
            Styled(row.name or unnamed_label, _style(row.kind) if isinstance(row, Verb) else ""),
            f"{row.calls:,}",
            _duration(row.total_us) if row.total_us or row.median_us is not None else "?",
            *map(_duration, (row.median_us, row.p95_us, row.wait_us or None)),
            Styled(_number(row.failures), "red"),
            Styled(_number(row.cancelled), "yellow"),
        ]
        for row in groups[:limit]
    ]
    table = Table([Column(min_width=12), *figures], rows, 2)
    return _section(title, table) + _more_note(len(groups) - len(rows), "rows")


def _steps(title: str, steps: Sequence[Step], report: Report) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            _duration(step.duration_us),
            Styled(_show_ids(step.run, step.span, report), "cyan"),
            [
                Styled(step.name, _style(step.kind)),
                Styled("" if step.status == "ok" else f" {step.status}", "red"),
                Styled(f" {LIKELY_WAIT}" if step.likely_permission_wait else "", "yellow"),
                Styled(_detail(step), "dim"),
            ],
        ]
        for step in steps
    ]
    return _section(title, Table([Column(right=True), Column(), Column(min_width=20)], rows, 2))


def _detail(step: Step) -> str:
    if step.output_tokens:
        return f"  {units.count(step.output_tokens)} tokens out"
    argument = (step.argument or "").removeprefix(f"{step.name} ")
    return f"  {argument}" if argument not in ("", step.name) else ""


def _critical_path(report: Report) -> list[Block]:
    path = report.critical_path
    title = "Critical path" if report.run else "Critical path of the longest run"
    if report.critical_steps > len(path):
        title += f": the longest {len(path)} of its {report.critical_steps:,} steps, in order"
    if report.critical_steps < 2:
        return []
    listed = {(step.run, step.span) for step in report.slowest}
    new = [step for step in path if (step.run, step.span) not in listed]
    if len(path) < _MIN_STEPS_TO_ABBREVIATE or len(new) > len(path) // 3:
        return _steps(title, path, report)
    # With little running side by side, the table would only repeat the one above it.
    order = " → ".join(f"{step.name} {_duration(step.duration_us)}" for step in path)
    return [Line(), Line(Styled(title, "bold")), Line(["  ", order], lines=len(path))]


def _failures(report: Report, limit: int | None) -> Iterator[Block]:
    if report.failures:
        yield from (Line(), Line(Styled("Failures, by what would fix them", "bold")))
    shown = report.failures[:limit]
    count_width = max((len(f"{cause.count:,}") for cause in shown), default=0) + 2
    for cause in shown:
        yield from _cause(cause, report, count_width)
    yield from _more_note(len(report.failures) - len(shown), "causes")


def _cause(cause: Cause, report: Report, count_width: int) -> Iterator[Block]:
    """Render a cause: how often and where it struck, the latest message, and what to do."""
    indent = " " * (count_width + 2)
    # One message that no named cause fits says more than its template does.
    is_single_message = cause.count == 1 and any(mark in cause.cause for mark in "<…")
    title = cause.example if is_single_message else cause.cause
    yield Line([f"{cause.count:>{count_width},}  ", Styled(title, "red")], lines=3)
    facts = [] if report.run else [units.plural(cause.runs, "run")]
    facts += [f"{_duration(cause.lost_us)} lost"] if cause.lost_us else []
    places = cause.commands or cause.verbs
    facts.append(f"in {_counts(places) if len(places) > 1 else ''.join(places)}")
    yield Line([indent, " · ".join(facts)])
    ids = Styled(_show_ids(cause.run, cause.span, report), "cyan")
    example = Styled(f"  {cause.example}" if cause.example != title else "", "dim")
    yield Line([indent, ids, example], lines=3)
    if cause.rules:
        yield Line([indent, f"rules: {_counts(cause.rules)}"], lines=2)
    if cause.advice:
        yield Line([indent, Styled(f"→ {cause.advice}", "green")], lines=3)


def _counts(counts: Mapping[str, int]) -> str:
    """Format the first few of some counts, and say how many more there are."""
    shown = [f"{name} ×{count:,}" for name, count in islice(counts.items(), _COUNTS_SHOWN)]
    more = len(counts) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _style(kind: str) -> str:
    return units.KIND_STYLES.get(kind, "")


def _duration(us: int | None) -> str:
    return "" if us is None else units.duration(us / 1000)


def _number(count: int) -> str:
    return f"{count:,}" if count else ""


def _bar_length(us: int, time: Split) -> int:
    return round(_BAR_WIDTH * us / time.wall_us) if us else 0


def _percent(us: int, time: Split) -> str:
    return units.percent(us / time.wall_us if us else 0)


def _attempts(report: Report, limit: int | None) -> Iterator[Block]:
    """Render the report's series of attempts, and at most `limit` of its rules."""
    yield from _retries([series for series in report.series if not series.checked], report)
    for series in report.series:
        if series.checked:
            yield from _series(series, report)
    yield from _more_note(report.series_count - len(report.series), "series")
    if report.rules:
        yield from _section("Rules", _rules(report.rules[:limit], indent=2, scopes=False))
        yield from _more_note(len(report.rules) - len(report.rules[:limit]), "rules")


def rules_view(rules: Sequence[RuleCounts], limit: int | None = None) -> Iterator[Block]:
    """Render at most `limit` rules that fired, and then the declared rules that never did."""
    fired = [row for row in rules if row.fired]
    never_fired: list[list[Cell]] = [
        [row.rule, Styled(row.about or "", "dim")] for row in rules if not row.fired
    ]
    yield _rules(fired[:limit])
    yield from _more_note(len(fired) - len(fired[:limit]), "rules")
    if never_fired:
        table = Table([Column(min_width=20), Column(min_width=10)], never_fired, 2)
        yield from _section("Declared, and never fired", table)[0 if fired else 1 :]


def _rules(rules: Sequence[RuleCounts], *, indent: int = 0, scopes: bool = True) -> Table:
    figures = _right_columns("fired", "fixed next", "still firing", "came back", "scopes")
    rows: list[list[Cell]] = [
        [
            row.rule,
            *(f"{count:,}" for count in (row.fired, row.fixed, row.still, row.returned)),
            str(row.scopes) if scopes else "",
            Styled(row.about or "", "dim"),
        ]
        for row in rules
    ]
    return Table(
        [Column("rule", min_width=20), *figures, Column("about", min_width=8)], rows, indent
    )


def _retries(unchecked: Sequence[Series], report: Report) -> list[Block]:
    """Render series that have no findings to compare, by their length and last status."""
    rows: list[list[Cell]] = [
        [
            series.name,
            units.plural(series.count, "attempt"),
            Styled(_show_ids(series.attempts[-1].run, series.attempts[-1].span, report), "cyan"),
            ["last: ", units.status(series.attempts[-1].status)],
        ]
        for series in unchecked
    ]
    columns = [Column(min_width=12), Column(right=True), Column(), Column()]
    return _section("Tried more than once", Table(columns, rows, 2))


def _series(series: Series, report: Report) -> Iterator[Block]:
    first = series.count - len(series.attempts) + 1
    rows: list[list[Cell]] = []
    for number, attempt in enumerate(series.attempts, first):
        ids = Styled(_show_ids(attempt.run, attempt.span, report), "cyan")
        outcome = (units.status(attempt.status), units.duration(attempt.duration_ms))
        change, *others = _changes(attempt)
        rows.append([str(number), ids, *outcome, change])
        rows += [["", "", "", "", other] for other in others]
    columns = [Column(right=True), Column(), Column(), Column(right=True), Column(min_width=20)]
    latest = f", the latest {len(series.attempts)}" if first > 1 else ""
    title = f"{series.name}: {units.plural(series.count, 'attempt')}{latest}"
    yield from _section(title, Table(columns, rows, 2))
    if series.not_converging:
        yield Line(Styled(f"  Not converging: {series.not_converging}", "yellow"))


def _changes(attempt: Attempt) -> list[Cell]:
    """Return a line for each group of rules: came back, new, still firing and fixed."""
    if attempt.findings is None:
        return [Styled("not checked", "dim")]
    lines: list[Cell] = [] if attempt.findings else [Styled("clean", "green")]
    for state, rules in attempt.rule_states.items():
        if rules:
            lines.append([Styled(f"{state} ", _RULE_STYLES.get(state, "yellow")), ", ".join(rules)])
    return lines


def _section(title: str, table: Table) -> list[Block]:
    """Return a titled table, or nothing if the table has no rows."""
    return [Line(), Line(Styled(title, "bold")), table] if table.rows else []


def _more_note(count: int, what: str) -> list[Block]:
    """Return a note that `count` rows were left out, or nothing if none were."""
    text = f"  … and {count:,} more; raise --limit to see all the {what}"
    return [Line(Styled(text, "dim"))] if count else []


def _show_ids(run: str, span: str, report: Report) -> str:
    """Return the ids to give to `afterlog show`, without the run's if it is the report's own."""
    span = span.rpartition(":")[2][:8]
    return span if run == report.run else f"{short_id(run)} {span}"


def _right_columns(*titles: str) -> list[Column]:
    """Return a right-aligned column for each title."""
    return [Column(title, right=True) for title in titles]
