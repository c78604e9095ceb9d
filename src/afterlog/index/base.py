"""What the use cases need from an index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from msgspec import Struct

from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, RunFilter, Span, UsageRow
from afterlog.storage.lines import Line

if TYPE_CHECKING:
    from afterlog.config.prices import Rates
    from afterlog.model.phrase import Phrase

Condense = Callable[[Iterable[UsageRow]], list[UsageRow]]


class RecordFilter(Struct, frozen=True, kw_only=True):
    """Which records to list. `types` and `source` are globs; no types means all."""

    where: RunFilter = RunFilter()
    types: tuple[str, ...] = ()
    source: str | None = None


class Rows(Struct, frozen=True):
    """The answer to a query. `more` says that the limit left some rows out."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    more: bool = False


class RowStream(Struct, frozen=True):
    """The answer to a query, to be read once."""

    columns: list[str]
    rows: Iterable[tuple[Any, ...]]


class Extent(Struct, frozen=True):
    """The first and the last home of some runs, and whether they are few enough to read at once."""

    first_us: int
    last_us: int
    is_small: bool


class QueryContext(Protocol):
    """What no index can hold, since it depends on live processes, prices and other scopes."""

    def label(self, scope: str) -> str: ...

    def rates(self, row: UsageRow) -> "Rates": ...

    def run_field(self, run: str, field: str) -> Any: ...

    def prices(self) -> str:
        """Differs whenever a rate may."""

    def price(self, spans: Iterable[Span]) -> None:
        """Fill in `cost_usd`."""

    def whole(self, value: Any) -> Any:
        """JSON text, with content in place of each reference."""


class Index(Protocol):
    """Rows name scopes by key, and hold references in place of large values."""

    def refresh(self) -> None:
        """Take in what was written since the last call. Every use case starts with this."""

    def liveness(self, writer: Process) -> Status:
        """What had become of a writer's open spans at the last refresh."""

    def scopes(self) -> list[str]:
        """The key of every scope."""

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        """Some ids that start with `prefix`."""

    def runs(
        self, where: RunFilter, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        """Runs, newest first, not yet settled.

        A run with open writers may be alive, so it passes any `status` and `since_us`.
        """

    def pages(self, where: RunFilter, status: Status | None = None) -> Iterator[list[Run]]:
        """As `runs`, in pages, so that a reader need not hold a team's runs at once."""

    def extent(self, where: RunFilter) -> Extent | None:
        """None if no run passes."""

    def open_runs(self) -> int:
        """How many runs have open writers."""

    def spans(self, run: str) -> list[Span]:
        """A run's spans as `model.tree.arrange` returns them."""

    def events(self, run: str) -> list[Event]:
        """A run's events in time order, each once."""

    def records(self, select: RecordFilter, tail: int | None = None) -> Iterator[Line]:
        """Records as stored, in time order, each once; with `tail`, only the last so many."""

    def follow(self, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
        """As `records`, and then, at each step and without waiting, what has arrived since."""

    def spend(self, where: RunFilter) -> Iterable[UsageRow]:
        """Model calls, added up, a run's rows together.

        The time range applies to the calls, not to their runs.
        """

    def condensed(
        self, key: str, where: RunFilter, by_scope: bool, condense: Condense
    ) -> list[UsageRow]:
        """`condense` of the `spend`. `key` names what `condense` does, so it can be remembered.

        Rows may come added up across runs and, unless `by_scope`, across scopes.
        """

    def content(self, key: str) -> bytes | None:
        """The content line for `<format>:<sha256>`."""

    def memo(self, key: str, where: RunFilter, make: Callable[[], bytes]) -> bytes:
        """What `make` returns, kept until the runs that pass `where`, or their labels, change.

        Nothing is remembered while one of those runs is running.
        """

    def stamp(self, where: RunFilter) -> str:
        """Differs whenever the runs that pass, their writers' fates or their labels do."""

    def skipped(self, where: RunFilter) -> dict[str, int]:
        """How many lines were skipped in each file that these runs are, or might be, read from."""

    def mentions(self, phrase: "Phrase", where: RunFilter) -> Iterator[Line]:
        """Newest first, every record that holds the phrase or cites content that does.

        Others may come too: the caller decides what is a match.
        """

    def sql(self, query: str, settled: QueryContext, seconds: float, limit: int | None) -> Rows:
        """Run a user's query on the views `runs`, `spans` and `events`. It can change nothing."""

    def iter_sql(self, query: str, settled: QueryContext, seconds: float) -> RowStream:
        """As `sql` with no limit, without holding every row."""

    def close(self) -> None: ...
