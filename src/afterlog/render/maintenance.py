"""Renders the results of `doctor`, `prune`, `clear`, `delete`, `redact` and `verify`."""

from collections.abc import Iterator
from pathlib import Path

from afterlog.model.ids import short_id
from afterlog.model.times import parse_timestamp
from afterlog.operations.doctor import Health, ScopeHealth
from afterlog.operations.removal.results import Redaction, Removal
from afterlog.operations.verify import Verification
from afterlog.render import units
from afterlog.render.text import Block, Cell, Column, Line, Paragraph, Styled, Table

_MAX_LINES = 20
_MAX_DETAILED_SCOPES = 3
_FIGURES = ("runs", "crashed", "open", "skipped", "dropped", "size", "last activity")
_SCOPE_COLUMNS = (Column("scope", min_width=12), *(Column(title, right=True) for title in _FIGURES))


def health_view(health: Health, limit: int | None = None) -> Iterator[Block]:
    """Render the store, any problems in the settings, and the health of at most `limit` scopes."""
    read_only_note = Styled("" if health.writable else " (you cannot write there)", "yellow")
    yield Line([Styled("store     ", "dim"), health.store, read_only_note], never_cut=True)
    for path in health.settings_files:
        yield Line([Styled("settings  ", "dim"), path], never_cut=True)
    for problem in health.problems:
        yield Paragraph(problem, style="red")
    scopes = health.scopes[:limit]
    if len(scopes) > _MAX_DETAILED_SCOPES:
        yield Line()
        yield Table(_SCOPE_COLUMNS, [row for scope in scopes for row in _brief_rows(scope)])
        return
    for scope in scopes:
        yield Line()
        yield Line(Styled(scope.scope, "bold"))
        yield Table([Column(), Column()], list(_scope_rows(scope)), indent=2)


def removal_view(removal: Removal) -> Iterator[Block]:
    """Render what was deleted, or what would be in a dry run."""
    verb = "Would delete" if removal.dry_run else "Deleted"
    count = len(removal.files) + len(removal.rewritten)
    what = units.plural(removal.runs, "run")
    if removal.run:
        what = f"run {short_id(removal.run)}: {units.plural(removal.records, 'record')}"
    if count or (removal.runs and not removal.database):
        yield Line(
            f"{verb} {what} in {units.plural(count, 'file pair')}, {units.size(removal.bytes)}."
        )
    yield from _first_lines([f"  {name}" for name in removal.files] + _rewritten(removal))
    yield from _side_effects(removal, verb)


def redaction_view(redaction: Redaction) -> Iterator[Block]:
    """Render what was masked, or what would be in a dry run."""
    verb = "Would mask" if redaction.dry_run else "Masked"
    if redaction.records:
        yield Line(f"{verb} secrets in {_count_records(redaction.records, redaction.runs)}:")
    elif not (redaction.database or redaction.renamed or redaction.kept):
        yield Line("No record holds anything to mask.")
    digits = len(f"{max(redaction.rules.values(), default=0):,}")
    yield from _first_lines(
        [f"  {count:>{digits},} {rule}" for rule, count in redaction.rules.items()]
    )
    if redaction.rewritten:
        pairs = units.plural(len(redaction.rewritten), "file pair")
        yield Line(f"{'Would rewrite' if redaction.dry_run else 'Rewrote'} {pairs}.")
    for folder in redaction.renamed:
        yield Line(f"{verb} the name of a scope's folder: {folder}", never_cut=True)
    yield from _side_effects(redaction, f"{verb} secrets in")


def verification_view(result: Verification) -> Iterator[Block]:
    """Render whether each file pair is intact, broken or unsealed, and the digest to keep."""
    for pair in result.pairs:
        name = "/".join(Path(pair.file).parts[-2:])
        if pair.problem:
            yield Line(
                [Styled("BROKEN    ", "bold red"), f"{name}: {pair.problem}"], never_cut=True
            )
            continue
        mark, lines = Styled("unsealed  ", "yellow"), units.plural(pair.unsealed_lines, "line")
        if pair.seals:
            mark = Styled("intact    ", "green")
            lines = f"{units.plural(pair.sealed_lines, 'line')} sealed"
            lines += f", {pair.unsealed_lines:,} not" if pair.unsealed_lines else ""
        rest = f" ({units.size(pair.unsealed_bytes)})" if pair.unsealed_bytes else ""
        if pair.rewrites:
            last = pair.rewrites[-1]
            rest += f"; rewritten by {last.by}, {units.local_time(parse_timestamp(last.at))}"
        yield Line([mark, f"{name}: {lines}{rest}"], never_cut=True)
    if result.problem:
        yield Paragraph(result.problem, style="red")
    if result.digest:
        yield Line("Keep this digest somewhere else, and give it to `verify --digest` later:")
        yield Line(Styled(result.digest, "bold"), never_cut=True)


def _rewritten(removal: Removal) -> list[str]:
    return [f"  {name} (its other records stay)" for name in removal.rewritten]


def _count_records(records: int, runs: int) -> str:
    return units.plural(records, "record") + (f" of {units.plural(runs, 'run')}" if runs else "")


def _side_effects(result: Removal | Redaction, verb: str) -> Iterator[Block]:
    """Render what else a removal or a redaction changed, and which copies it did not reach."""
    if result.leftovers:
        lines = units.plural(result.leftovers, "torn or unused line")
        yield Line(f"{'Would also remove' if result.dry_run else 'Also removed'} {lines}.")
    if result.resealed and not result.dry_run:
        pairs = units.plural(result.resealed, "file pair")
        yield Paragraph(f"Sealed {pairs} again. For a new digest to keep: afterlog verify --seal")
    if change := result.database:
        records = _count_records(change.records, change.runs)
        yield Line(f"{verb} {records} in {change.location}.", never_cut=True)
    if result.kept:
        yield Line(f"Kept {units.plural(len(result.kept), 'file pair')}:")
        yield from _first_lines([f"  {kept.file} {kept.reason}" for kept in result.kept])
    for destination in result.pushed:
        if not destination.startswith(("clickhouse", "chdb")):
            text = f"A copy was already pushed to {destination}. Remove it there."
        elif isinstance(result, Removal) and not result.run:
            text = f"The store was pushed to {destination}, which keeps its copy."
        else:
            text = (
                f"The store was pushed to {destination}. "
                "For the copy there, repeat with --from URL."
            )
        yield Line(Styled(text, "yellow"), never_cut=True)


def _brief_rows(scope: ScopeHealth) -> Iterator[list[Cell] | Line]:
    losses = (scope.crashed_runs, scope.open_spans, scope.skipped_lines, scope.dropped_writes)
    yield [
        Styled(scope.scope, "bold"),
        f"{scope.runs:,}",
        *(Styled(f"{count:,}", "yellow" if count else "dim") for count in losses),
        units.size(scope.bytes),
        units.age(parse_timestamp(scope.last_activity)) if scope.last_activity else "",
    ]
    events = ", ".join(f"{count:,} {kind}" for kind, count in scope.events.items())
    yield Line(["  ", Styled(events, "dim")], lines=len(scope.events))


def _scope_rows(scope: ScopeHealth) -> Iterator[list[Cell]]:
    def row(name: str, value: str, style: str = "") -> list[Cell]:
        return [Styled(name, "dim"), Styled(value, style)]

    crashed = f" ({scope.crashed_runs:,} crashed)" if scope.crashed_runs else ""
    yield row("runs", f"{scope.runs:,}{crashed}")
    if scope.last_activity:
        last = parse_timestamp(scope.last_activity)
        yield row("last activity", f"{units.local_time(last)} ({units.age(last)})")
    yield row("size", f"{units.size(scope.bytes)} in {units.plural(scope.files, 'file pair')}")
    losses = {
        "open spans": scope.open_spans,
        "skipped lines": scope.skipped_lines,
        "dropped writes": scope.dropped_writes,
    }
    for name, count in losses.items():
        yield row(name, f"{count:,}", "yellow" if count else "")
    digits = len(f"{max(scope.events.values(), default=0):,}")
    for number, (kind, count) in enumerate(scope.events.items()):
        yield row("" if number else "events", f"{count:>{digits},} {kind}")


def _first_lines(lines: list[str]) -> Iterator[Block]:
    yield from (Line(line, never_cut=True) for line in lines[:_MAX_LINES])
    if len(lines) > _MAX_LINES:
        yield Line(Styled(f"  and {len(lines) - _MAX_LINES:,} more; --json lists them all", "dim"))
