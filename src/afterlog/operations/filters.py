"""The run filter: its one declaration, and its translation for the index.

To add a filter, add a key to `Filters`, pass it on in `to_run_filter`, and give `RunFilter` and
the two engines its condition. Every command, MCP tool, route and `Store` method then takes it.
"""

from datetime import datetime
from typing import Annotated, TypedDict

from afterlog.model import scopes
from afterlog.model.errors import UsageError
from afterlog.model.rows import RunFilter
from afterlog.model.times import parse_time
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help
from afterlog.operations.run_lookup import as_stored, resolve_run

When = str | datetime | None
"""A time: `2h`, `yesterday`, `last-week`, a date, or a datetime."""


class Filters(TypedDict, total=False):
    """What selects runs. A run is inside a time range if any part of it is."""

    scope: Annotated[str | None, Help("Only this scope.", "S")]
    agent: Annotated[str | None, Help("Only runs with this agent tag.", "TAG")]
    host: Annotated[str | None, Help("Only runs recorded on this host.", "NAME")]
    since: Annotated[When, Help("From this time: 2h, 3d, yesterday, last-week or a date.", "WHEN")]
    until: Annotated[When, Help("Before this time.", "WHEN")]


def to_run_filter(context: StoreContext, filters: Filters, run: str | None = None) -> RunFilter:
    """Refresh the index, and translate a user's filters, and perhaps one run, into its terms."""
    _check_names(filters)
    since, until = filters.get("since"), filters.get("until")
    since_us = None if since is None else parse_time(since)
    until_us = None if until is None else parse_time(until)
    agent, host = filters.get("agent"), filters.get("host")
    context.index.refresh()
    where = RunFilter(
        runs=None if run is None else (resolve_run(context, run).id,),
        scopes=_scope_keys(context, filters.get("scope")),
        since_us=since_us,
        until_us=until_us,
        agent=agent and as_stored(agent),
        host=host and as_stored(host),
    )
    context.skipped |= context.index.skipped(where)
    return where


def selects_many_runs(run: str | None, filters: Filters) -> bool:
    """Return whether any filter is set. Raise UsageError if a run is given as well."""
    _check_names(filters)
    any_set = any(value is not None for value in filters.values())
    if any_set and run is not None:
        raise UsageError("Give either a run, or a scope and a time to pick many runs by.")
    return any_set


def _check_names(filters: Filters) -> None:
    """Refuse a misspelled keyword, as Python does for any other: ignoring it would mislead."""
    for name in filters:
        if name not in Filters.__annotations__:
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"Unexpected keyword argument {name!r}. The filters are: {known}.")


def _scope_keys(context: StoreContext, scope: str | None) -> tuple[str, ...] | None:
    if scope is None:
        return None
    return tuple(map(as_stored, scopes.matching(scope, context.index.scopes()) or [scope]))
