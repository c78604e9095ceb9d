"""Text search and SQL."""

import heapq
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Unpack, get_args

import msgspec

from afterlog.index.base import Rows, RowStream
from afterlog.index.blocks import as_event, is_event
from afterlog.model.errors import UsageError
from afterlog.model.records import Kind, StoredRecord
from afterlog.model.rows import Run, RunFilter, Span
from afterlog.model.times import SECOND, format_timestamp, from_datetime
from afterlog.model.trace import Trace
from afterlog.operations.reading import Reading
from afterlog.operations.runs import Filters
from afterlog.storage.content import Resolver

if TYPE_CHECKING:
    from afterlog.analysis.matches import Match
    from afterlog.model.phrase import Phrase

SEARCH_KINDS = (*get_args(Kind), "event", "artifact")
SQL_SECONDS = 10.0
_TRACES_HELD = 64
# How long before its span a record may be dated, where two sources disagree on the start.
_EARLY = 600 * SECOND


class Hit(msgspec.Struct, frozen=True, kw_only=True):
    """One field or artifact that holds the text.

    `kind` and `name` are the span's, or `event` and its type. `attempt` is the number of the
    nearest attempt around it, and `attempt_span` that attempt's id.
    """

    run: str | None
    run_name: str | None
    scope: str | None
    span: str | None
    event: str | None = None
    kind: str
    name: str
    at_us: int
    attempt: int | None
    attempt_name: str | None
    attempt_span: str | None
    field: str
    artifact: str | None
    before: str
    match: str
    after: str

    @property
    def snippet(self) -> str:
        return self.before + self.match + self.after

    def as_json(self) -> dict[str, Any]:
        hidden = ("at_us", "before", "after")
        fields = {key: getattr(self, key) for key in self.__struct_fields__ if key not in hidden}
        return fields | {"ts": format_timestamp(self.at_us), "snippet": self.snippet}


class Searching(Reading):
    """Text search and SQL."""

    def search(
        self,
        text: str,
        *,
        run: str | None = None,
        kind: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[Hit]:
        """Every field and artifact that holds `text`, whatever its case, accents and colours.

        Here, no run means all, newest first. Within one run, hits come in the order of time.
        The filters are `scope`, `agent`, `host`, `since` and `until`.
        """
        hits = self.iter_search(text, run=run, kind=kind, **filters)
        return list(islice(hits, None if limit is None else min(limit, 2**62)))

    def iter_search(
        self,
        text: str,
        *,
        run: str | None = None,
        kind: str | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Hit]:
        """As `search`, without holding every hit."""
        from afterlog.model.phrase import Phrase

        if kind is not None and kind not in SEARCH_KINDS:
            raise UsageError(f"{kind!r} is not a kind. Use: {', '.join(SEARCH_KINDS)}.")
        hits = self._hits(Phrase(text), self._where(run=run, **filters), kind)
        return hits if run is None else iter(sorted(hits, key=attrgetter("at_us")))

    def sql(self, query: str, *, seconds: float = SQL_SECONDS, limit: int | None = None) -> Rows:
        """Run a SELECT on the views `runs`, `spans` and `events`, for at most `seconds`."""
        return self.index.sql(query, self._ready_for(query, seconds), seconds, limit)

    def iter_sql(self, query: str, *, seconds: float = SQL_SECONDS) -> RowStream:
        """As `sql` with no limit. From ClickHouse, the rows come as they are read."""
        return self.index.iter_sql(query, self._ready_for(query, seconds), seconds)

    def _ready_for(self, query: str, seconds: float) -> "_Settled":
        if not query.strip():
            raise UsageError("Give a query, as in: afterlog sql 'SELECT name, status FROM runs'")
        if not seconds > 0:
            raise UsageError(f"The time limit must be above 0 seconds, not {seconds}.")
        self._where()
        return _Settled(self)

    def _hits(self, phrase: "Phrase", where: RunFilter, kind: str | None) -> Iterator[Hit]:
        from afterlog.analysis.matches import Matcher
        from afterlog.storage.shared_lists import SharingResolver

        labels, content = self._labels(), self.index.content
        structure = SharingResolver(lambda key: content(key) if key.startswith("json:") else None)
        matcher = Matcher(phrase, structure.resolve, Resolver(content).resolve)

        @lru_cache(_TRACES_HELD)
        def trace_of(run: str | None) -> Trace | None:
            found = self.index.runs(RunFilter(runs=(run,))) if run else []
            return Trace(found[0], self.index.spans(found[0].id), []) if found else None

        seen = _Seen(trace_of)
        for line in self.index.mentions(phrase, where):
            record = line[1]
            if is_event(record):
                event = as_event(line)
                for match in matcher.in_event(event) if kind in (None, "event") else ():
                    what = {"event": event.id, "kind": "event", "name": event.type}
                    trace = trace_of(event.run)
                    yield _hit(trace, event.span, match, labels, at_us=event.ts_us, **what)
            elif kind != "event" and seen.is_new(record):
                trace = trace_of(record.run)
                span = trace and trace.by_id.get(record.span or "")
                if span and kind in (None, "artifact", span.kind):
                    what = {"kind": span.kind, "name": span.name}
                    for match in matcher.in_span(span):
                        if kind != "artifact" or match.artifact is not None:
                            yield _hit(trace, span.id, match, labels, at_us=span.start_us, **what)


class _Seen:
    """The spans that were met. Records come newest first, so a run is let go once it is passed."""

    def __init__(self, trace_of: Callable[[str | None], Trace | None]) -> None:
        self._trace_of = trace_of
        self._spans: dict[str | None, set[str | None]] = {}
        self._starts: list[tuple[int, str | None]] = []

    def is_new(self, record: StoredRecord) -> bool:
        passed = from_datetime(record.ts) + _EARLY
        while self._starts and -self._starts[0][0] > passed:
            del self._spans[heapq.heappop(self._starts)[1]]
        if record.run not in self._spans:
            trace = self._trace_of(record.run)
            start = min(span.start_us for span in trace.spans) if trace else passed
            heapq.heappush(self._starts, (-start, record.run))
        spans = self._spans.setdefault(record.run, set())
        new = record.span not in spans
        spans.add(record.span)
        return new


def _hit(
    trace: Trace | None, span: str | None, match: "Match", labels: dict[str, str], **what: Any
) -> Hit:
    attempt = _attempt_around(trace, span) if trace and span else None
    before, matched, after = match.excerpt
    return Hit(
        run=trace.run.id if trace else None,
        run_name=trace.run.name if trace else None,
        scope=labels.get(trace.run.scope, trace.run.scope) if trace else None,
        span=span,
        attempt=attempt.attempt if attempt else None,
        attempt_name=attempt.name if attempt else None,
        attempt_span=attempt.id if attempt else None,
        field=match.field,
        artifact=match.artifact,
        before=before,
        match=matched,
        after=after,
        **what,
    )


def _attempt_around(trace: Trace, span_id: str) -> Span | None:
    span = trace.by_id.get(span_id)
    while span and not span.attempt:
        span = trace.parent(span)
    return span


class _Settled:
    """The views' changing values, from the code that gives them to every other command."""

    def __init__(self, store: Searching) -> None:
        self._store = store
        self._labels = store._labels()
        self._resolve = Resolver(store.index.content).resolve
        store._prices.reload()
        self.rates, self.price = store._prices.rates, store._prices.price_spans

    def label(self, scope: str) -> str:
        return self._labels.get(scope, scope)

    def run_field(self, run: str, field: str) -> Any:
        return getattr(self._run(run), field)

    def prices(self) -> str:
        return self._store._prices.edition

    def whole(self, value: Any) -> Any:
        try:
            stored = msgspec.json.decode(value)
        except (ValueError, TypeError):
            return value
        if (found := self._resolve(stored)) == stored:
            return value
        return found if isinstance(found, str | bytes) else msgspec.json.encode(found).decode()

    def _run(self, run: str) -> Run:
        if run not in self._runs:
            self._runs[run] = self._store._runs(RunFilter(runs=(run,)))[0]
        return self._runs[run]

    @cached_property
    def _runs(self) -> dict[str, Run]:
        return {run.id: run for run in self._store._runs(RunFilter())}
