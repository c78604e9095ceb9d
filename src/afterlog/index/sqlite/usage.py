"""The token usage of model calls, summed in SQLite."""

import sqlite3

from afterlog.index.base import Pricing, UsageGroup, without_call_filters
from afterlog.index.sqlite.runs import USAGE_COLUMNS, matching
from afterlog.model.rows import RunFilter, UsageRow
from afterlog.model.times import DAY, QUARTER_HOUR

_COUNTS = USAGE_COLUMNS[USAGE_COLUMNS.index("calls") : USAGE_COLUMNS.index("branch")]
_SUMS = ", ".join(f"sum({name})" for name in _COUNTS)
_MODEL = "model, provider, tier"
_LABEL = "(SELECT value FROM labels WHERE run = run_number AND key = ? AND is_main = 1)"


def per_group(db: sqlite3.Connection, where: RunFilter, per: UsageGroup) -> list[UsageRow]:
    """See `Index.usage`."""
    source, parameters = _matching_calls(where)
    if per == "run":
        query = f"SELECT {', '.join(USAGE_COLUMNS)} {source} ORDER BY run, rowid"
    else:
        scope, key = "scope" if per == "scope" else "''", f"{_MODEL}, at_us, context, state"
        query = f"SELECT '', {scope}, {key}, {_SUMS} {source} GROUP BY 2, {key}"
    return [UsageRow(*row) for row in db.execute(query, parameters)]


def per_label(
    db: sqlite3.Connection, where: RunFilter, key: str, prices: Pricing
) -> list[UsageRow]:
    """See `Index.usage_by_label`. A row for each user and quarter of an hour would be too many."""
    instants, times = prices.changes(db.execute(f"SELECT DISTINCT {_MODEL} FROM usage"))
    days_passed = " + ".join(f"(at_us >= {instant})" for instant in instants) or "NULL"
    times_passed = " + ".join(f"(at_us % {DAY} >= {time})" for time in times) or "NULL"
    source, parameters = _matching_calls(where)
    value, keys = ("branch", []) if key == "branch" else (_LABEL, [key])
    query = f"""SELECT '', '', {_MODEL}, min(at_us), context, state, {_SUMS}, NULL, {value} AS label
                {source} GROUP BY label, {_MODEL}, context, state, {days_passed}, {times_passed}"""
    return [UsageRow(*row) for row in db.execute(query, [*keys, *parameters])]


def _matching_calls(where: RunFilter) -> tuple[str, list[object]]:
    """Return the FROM and WHERE clauses for a filter, and their parameters."""
    conditions, parameters = ["1"], list[object]()
    if (of_runs := without_call_filters(where)) != RunFilter():
        condition, parameters = matching(of_runs)
        conditions.append(f"run IN (SELECT id FROM runs WHERE {condition})")
    if where.since_us is not None:
        conditions.append("at_us > ?")
        parameters.append(where.since_us - QUARTER_HOUR)
    if where.until_us is not None:
        conditions.append("at_us < ?")
        parameters.append(where.until_us)
    for branch in where.branch_conditions:
        conditions.append("branch IS NOT ?" if branch.is_negated else "branch = ?")
        parameters.append(branch.value)
    return f"FROM usage WHERE {' AND '.join(conditions)}", parameters
