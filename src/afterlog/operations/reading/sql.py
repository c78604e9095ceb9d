"""Running a user's SQL."""

from functools import cached_property
from typing import Annotated, Any

import msgspec

from afterlog.index.base import Rows, RowStream
from afterlog.model.errors import UsageError
from afterlog.model.rows import Run, RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Request, operation
from afterlog.operations.filters import to_run_filter
from afterlog.operations.run_lookup import load_runs, scope_labels
from afterlog.storage.content import Resolver


class SqlRequest(Request, frozen=True, kw_only=True):
    query: Annotated[str, Help("One SELECT.")]
    seconds: Annotated[
        float, Help("Stop a query that runs for longer.", "SECONDS", alias="timeout")
    ] = 10.0
    limit: Limit = None


@operation
def sql(context: StoreContext, request: SqlRequest) -> Rows:
    """Run one read-only SQLite SELECT on the views runs, spans and events.

    `data` is JSON. A large value in it is a reference, which whole(x) resolves, as in
    whole(json_extract(data, '$.output')). A store in ClickHouse takes that dialect instead.
    """
    values = _prepare(context, request)
    return context.index.sql(request.query, values, request.seconds, request.limit)


def iter_sql(context: StoreContext, request: SqlRequest) -> RowStream:
    """Return all the query's rows. From ClickHouse, they come as they are read."""
    return context.index.iter_sql(request.query, _prepare(context, request), request.seconds)


def _prepare(context: StoreContext, request: SqlRequest) -> "_LiveValues":
    if not request.query.strip():
        raise UsageError("Give a query, as in: afterlog sql 'SELECT name, status FROM runs'")
    if not request.seconds > 0:
        raise UsageError(f"The time limit must be above 0 seconds, not {request.seconds}.")
    to_run_filter(context, {})  # refreshes the index, and notes the skipped lines
    return _LiveValues(context)


class _LiveValues:
    """The `QueryContext`: statuses, labels and costs, from the code that every command uses."""

    def __init__(self, context: StoreContext) -> None:
        self._context = context
        self._labels = scope_labels(context)
        self._resolve = Resolver(context.index.content).resolve
        context.prices.reload()
        self.rates, self.price = context.prices.rates, context.prices.price_spans

    def label(self, scope: str) -> str:
        return self._labels.get(scope, scope)

    def run_field(self, run: str, field: str) -> Any:
        if run not in self._runs:
            self._runs[run] = load_runs(self._context, RunFilter(runs=(run,)))[0]
        return getattr(self._runs[run], field)

    def prices(self) -> str:
        return self._context.prices.cache_key

    def whole(self, value: Any) -> Any:
        try:
            stored = msgspec.json.decode(value)
        except (ValueError, TypeError):
            return value
        resolved = self._resolve(stored)
        if resolved == stored:
            return value
        if isinstance(resolved, str | bytes):
            return resolved
        return msgspec.json.encode(resolved).decode()

    @cached_property
    def _runs(self) -> dict[str, Run]:
        return {run.id: run for run in load_runs(self._context, RunFilter())}
