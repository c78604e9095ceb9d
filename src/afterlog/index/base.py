"""The interface that operations read a store through. SQLite and ClickHouse implement it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from afterlog.model.conditions import Condition
from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, RunFilter, Span, UsageRow
from afterlog.storage.lines import Line

if TYPE_CHECKING:
    from afterlog.config.sections import Rates
    from afterlog.model.phrase import Phrase

UsageGroup = Literal["run", "scope", "all"]
ModelKey = tuple[str | None, str | None, str | None]
"""A model, its provider and its class of service."""

Figure = Literal["start", "cost", "duration", "tokens", "score"]


class Ranking(Struct, frozen=True):
    """Which runs to rank, and by what. `score` is the name of the score, if that is the figure."""

    by: Figure
    status: Status | None = None
    limit: int | None = None
    score: str = ""
    smallest_first: bool = False


class LabelGroup(Struct, frozen=True):
    """The runs that have one value of a label. Each list but the scores' has an item for each run.

    Attributes:
        statuses: Their present statuses.
        durations_us: How long each has lasted so far.
        tokens: 0 for a run that called no model, and None if no call reported usage.
        costs: The dollars, or None for a run in which nothing has a price.
        scores: The values of each score, in the runs that have it.
        lower_bound: Whether any run may have cost more than is known.
    """

    value: str
    ids: Sequence[str]
    statuses: Sequence[Status]
    durations_us: Sequence[int]
    tokens: Sequence[int | None]
    costs: Sequence[float | None]
    scores: Mapping[str, Sequence[float]]
    lower_bound: bool


class RecordFilter(Struct, frozen=True, kw_only=True):
    """Which records to list. `types` and `source` are globs. Empty `types` means all types."""

    where: RunFilter = RunFilter()
    types: tuple[str, ...] = ()
    source: str | None = None


class Rows(Struct, frozen=True):
    """The result of a SQL query. `more` is true if the limit left some rows out."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    more: bool = False


class RowStream(Struct, frozen=True):
    """The result of a SQL query, whose rows can be read only once."""

    columns: list[str]
    rows: Iterable[tuple[Any, ...]]


class Summary(NamedTuple):
    """A cached result for one run. `key` is a hash of everything that `body` was computed from."""

    key: str
    body: bytes


class Pricing(Protocol):
    """The reader's prices."""

    @property
    def cache_key(self) -> str:
        """A string that changes whenever any price may have changed."""

    def rates(self, row: UsageRow) -> "Rates":
        """Return the prices that apply to these model calls."""

    def changes(self, models: Iterable[ModelKey]) -> tuple[set[int], set[int]]:
        """Return the instants, and the times of each UTC day, at which their rates change."""

    def price_runs(self, runs: Sequence[Run], index: "Index") -> None:
        """Fill in `cost_usd` on each run."""


class QueryContext(Protocol):
    """The values in the SQL views that depend on live processes, prices or other scopes."""

    def label(self, scope: str) -> str:
        """Return the display name of a scope key."""

    def rates(self, row: UsageRow) -> "Rates":
        """Return the prices that apply to these model calls."""

    def run_field(self, run: str, field: str) -> Any:
        """Return a field of a run, with its status resolved and its cost filled in."""

    def prices(self) -> str:
        """Return a string that changes whenever any price may have changed."""

    def price(self, spans: Iterable[Span]) -> None:
        """Fill in `cost_usd` on each span."""

    def whole(self, value: Any) -> Any:
        """Return JSON text with each content reference replaced by its content."""


class Index(Protocol):
    """Fetches rows. They name scopes by key, and hold references in place of large values."""

    def refresh(self) -> None:
        """Pick up what was written since the last call. Every operation starts with this."""

    def liveness(self, writer: Process) -> Status:
        """Return the status of a process's open spans, as of the last refresh."""

    def scopes(self) -> list[str]:
        """Return every scope's key, sorted."""

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        """Return up to `limit` run ids that start with `prefix`."""

    def runs(
        self, where: RunFilter, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        """Return the matching runs, newest first, with their status as the records give it.

        A run with open spans may still be running, so it may be returned whatever `status` and
        `since_us` are. The caller resolves its status and filters again.
        """

    def run_batches(self, where: RunFilter, status: Status | None = None) -> Iterator[list[Run]]:
        """Yield the same runs as `runs`, in batches, so that memory stays flat."""

    def ranked(self, where: RunFilter, ranking: Ranking, prices: Pricing) -> list[str]:
        """Return the ids of the matching runs in order, and those with no figure last."""

    def count(self, where: RunFilter, status: Status | None = None) -> int:
        """Return how many runs match, by their present status and end."""

    def costing(self, where: RunFilter, bounds: Sequence[Condition], prices: Pricing) -> list[str]:
        """Return the ids of the matching runs whose cost is known, and passes every condition."""

    def has_key(self, key: str, *, scores: bool) -> bool:
        """Return whether any run has a label of this name or, with `scores`, a score.

        Raises AfterlogError if the labels of some runs are not known yet.
        """

    def keys(self, *, scores: bool) -> list[str]:
        """Return every name for which `has_key` is true, sorted."""

    def values(self, key: str, limit: int) -> list[str]:
        """Return the values that a condition on a label can match, the commonest first."""

    def label_groups(self, where: RunFilter, key: str, prices: Pricing) -> list[LabelGroup]:
        """Return the matching runs that have a label, grouped by its value."""

    def open_runs(self) -> int:
        """Return an upper bound on how many runs `runs` may return despite the filter."""

    def spans(self, run: str) -> list[Span]:
        """Return a run's spans in tree order, root first."""

    def events(self, run: str) -> list[Event]:
        """Return a run's events in time order, without duplicates."""

    def records(self, select: RecordFilter, tail: int | None = None) -> Iterator[Line]:
        """Yield stored records in time order, without duplicates: all, or the last `tail`."""

    def follow(self, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
        """Yield the same records as `records`, then at each step the new ones. Never waits."""

    def usage(self, where: RunFilter, per: UsageGroup = "run") -> Iterable[UsageRow]:
        """Return the token usage of model calls, summed for each run, each scope, or all runs.

        The filter's time range and conditions on `branch` apply to the calls, not to their runs.
        With `per="run"`, the rows of a run are adjacent. `run` and `scope` are empty in rows that
        were summed across them.
        """

    def usage_by_label(self, where: RunFilter, key: str, prices: Pricing) -> Iterable[UsageRow]:
        """Return `usage` for all runs, summed for each value of a label or each call's branch.

        Calls that have the same `prices` may be in one row, whenever they were made.
        """

    def content(self, key: str) -> bytes | None:
        """Return the content line for `<format>:<sha256>`, or None if it is missing."""

    def versions(self, runs: Sequence[str]) -> dict[str, str]:
        """Return a string for each run that changes whenever its spans or events do."""

    def summaries(self, kind: str, runs: Sequence[str]) -> dict[str, Summary]:
        """Return the cached summaries of this kind, by run id. The caller checks their keys."""

    def save_summaries(
        self, kind: str, summaries: Mapping[str, Summary], versions: Mapping[str, str]
    ) -> None:
        """Cache summaries by run id. `versions` are those of the runs that they were made from."""

    def skipped(self, where: RunFilter) -> dict[str, int]:
        """Return the number of unreadable lines in each file that may hold matching runs."""

    def search_candidates(self, phrase: "Phrase", where: RunFilter) -> Iterator[Line]:
        """Yield, newest first, every record that contains the phrase or cites content that does.

        There may be false positives: the caller decides what is a match.
        """

    def sql(self, query: str, context: QueryContext, seconds: float, limit: int | None) -> Rows:
        """Run a user's read-only query on the views `runs`, `spans` and `events`."""

    def iter_sql(self, query: str, context: QueryContext, seconds: float) -> RowStream:
        """Run a query like `sql`, with no row limit, streaming the rows if the engine can."""

    def close(self) -> None:
        """Release the connection."""


def without_times(where: RunFilter) -> RunFilter:
    """Return the filter without its time range."""
    return replace(where, since_us=None, until_us=None)


def without_call_filters(where: RunFilter) -> RunFilter:
    """Return the filter without what `Index.usage` applies to each model call."""
    others = tuple(c for c in where.conditions if c not in where.branch_conditions)
    return replace(without_times(where), conditions=others)


def allows_events_without_run(where: RunFilter) -> bool:
    """Return whether an event outside any run can match. It has only a time, scope and host."""
    return replace(without_times(where), scopes=None, host=None) == RunFilter()
