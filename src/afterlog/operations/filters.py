"""The run filter: its one declaration, and its translation for the index.

To add a filter, add a key to `Filters`, pass it on in `to_run_filter`, and give `RunFilter` and
the two engines its condition. Every command, MCP tool, route and `Store` method then takes it.
"""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Annotated, TypedDict

from msgspec.structs import replace

from afterlog.model import scopes
from afterlog.model.conditions import Condition, parse_condition
from afterlog.model.errors import UsageError
from afterlog.model.rows import RunFilter
from afterlog.model.run_values import MAIN_FIELDS
from afterlog.model.times import parse_range
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help
from afterlog.operations.run_lookup import as_stored, resolve_run

When = str | datetime | None
"""A time: `2h`, `yesterday`, `last-week`, a date, a month, or a datetime."""

_BUILT_IN_KEYS = (*MAIN_FIELDS, "cost", "file")
_KEYS_SUGGESTED = 30


class Filters(TypedDict, total=False):
    """What selects runs. A run is inside a time range if any part of it is."""

    scope: Annotated[str | None, Help("Only this scope.", "S")]
    agent: Annotated[str | None, Help("Only runs with this agent tag.", "TAG")]
    host: Annotated[str | None, Help("Only runs recorded on this host.", "NAME")]
    since: Annotated[When, Help("From this time: 2h, 3d, yesterday, a date or a month.", "WHEN")]
    until: Annotated[When, Help("Before this time.", "WHEN")]
    where: Annotated[
        list[str] | None,
        Help(
            "Only runs with this label, score, name, model, cost, file or commit. "
            "It also takes !=, < and >, as in 'cost>1'.",
            "KEY=VALUE",
        ),
    ]


def to_run_filter(
    context: StoreContext, filters: Filters, run: str | None = None, zone: tzinfo | None = None
) -> RunFilter:
    """Refresh the index, and translate a user's filters, and perhaps one run, into its terms.

    Days and months are those of `zone`, or else local.
    """
    _check_names(filters)
    since_us, until_us = parse_range(filters.get("since"), filters.get("until"), zone)
    given: Sequence[str] = filters.get("where") or []
    texts = [given] if isinstance(given, str) else given
    conditions = [parse_condition(as_stored(text)) for text in texts]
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
    return _with_conditions(context, where, conditions) if conditions else where


def check_label(context: StoreContext, key: str, others: Sequence[str] = ()) -> None:
    """Raise UsageError unless runs can be grouped by this label. `others` are valid choices too."""
    if key not in MAIN_FIELDS and not context.index.has_key(key, scores=False):
        raise _unknown_key(context, key, "label", [*others, *context.index.keys(scores=False)])


def selects_many_runs(run: str | None, filters: Filters) -> bool:
    """Return whether any filter is set. Raise UsageError if a run is given as well."""
    _check_names(filters)
    any_set = any(value is not None for value in filters.values())
    if any_set and run is not None:
        raise UsageError("Give either a run, or a scope and a time to pick many runs by.")
    return any_set


def _with_conditions(
    context: StoreContext, where: RunFilter, conditions: list[Condition]
) -> RunFilter:
    """Add conditions to a filter. Those on what the index does not hold become a list of runs."""
    for key in (condition.key for condition in conditions if condition.key not in _BUILT_IN_KEYS):
        if not context.index.has_key(key, scores=True):
            if key in ("status", "scope", "host"):
                raise UsageError(f"No run has a label named {key!r}. Use the option --{key}.")
            keys = [*context.index.keys(scores=True), *_BUILT_IN_KEYS]
            raise _unknown_key(context, key, "label or score", keys)
    where = replace(where, conditions=tuple(c for c in conditions if c.key not in ("cost", "file")))
    if bounds := tuple(c for c in conditions if c.key == "cost"):
        context.prices.reload()
        where = replace(where, among=tuple(context.index.costing(where, bounds, context.prices)))
    for condition in (c for c in conditions if c.key == "file"):
        from afterlog.operations.edited_files import runs_by_file  # it loads the rules of analysis

        where = replace(where, among=runs_by_file(context, where, condition))
    return where


def _unknown_key(context: StoreContext, key: str, kind: str, known: list[str]) -> UsageError:
    """Return the error for a key that no run has. Going on would hide that it is misspelled."""
    *names, last = dict.fromkeys([*known, *MAIN_FIELDS])
    listed = [*names[:_KEYS_SUGGESTED], "…" if len(names) > _KEYS_SUGGESTED else last]
    return UsageError(
        f"No run in {context.location} has a {kind} named {key!r}. Use: {', '.join(listed)}."
    )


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
