"""Text search."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, Literal, get_args

from msgspec import structs

from afterlog.analysis.matches import Match, Matcher
from afterlog.index.blocks import as_event, is_event
from afterlog.model.errors import UsageError
from afterlog.model.json_output import JsonStruct
from afterlog.model.phrase import Phrase
from afterlog.model.records import Kind, StoredRecord
from afterlog.model.rows import RunFilter, Span
from afterlog.model.times import SECOND, format_timestamp, from_datetime
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Offset, Request, RunOrAll, operation
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.operations.run_lookup import scope_labels
from afterlog.operations.traces import history_resolver, value_resolver
from afterlog.storage.content import Resolver
from afterlog.storage.lines import Line
from afterlog.storage.shared_lists import SharingResolver

SearchKind = Literal[Kind, "event", "artifact", "prompt", "reply"]

_CACHED_TRACES = 64
# How long before its span a record may be dated, where two sources disagree on the start.
_MAX_CLOCK_SKEW = 600 * SECOND
_MAX_INDEX = 2**62  # islice refuses more than sys.maxsize


class SearchRequest(Request, frozen=True, kw_only=True):
    text: Annotated[str, Help("The phrase to find.", alias="q")]
    run: RunOrAll = None
    kind: Annotated[
        SearchKind | None,
        Help("Only spans of this kind, or only events, artifacts, prompts or replies."),
    ] = None
    filters: Filters = {}
    limit: Limit = None
    offset: Offset = 0


class Hit(JsonStruct, frozen=True, kw_only=True):  # type: ignore[misc]
    """One field or artifact that holds the text.

    `kind` and `name` are the span's, or `event` and its type. `attempt` is the number of the
    nearest attempt around it, and `attempt_span` that attempt's id. In a search of prompts or
    replies, `field` is `prompt` or `reply`, and `turn` is its number in the transcript.
    """

    json_keys = (
        *("run", "run_name", "scope", "span", "event", "kind", "name", "attempt", "attempt_name"),
        *("attempt_span", "field", "artifact", "match", "ts", "snippet", "turn"),
    )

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
    turn: int | None = None

    @property
    def snippet(self) -> str:
        return self.before + self.match + self.after

    @property
    def ts(self) -> str:
        return format_timestamp(self.at_us)


class SplitHit(Hit, frozen=True, kw_only=True):  # type: ignore[misc]
    """A hit whose JSON also has the text `before` and `after` the match, for highlighting."""

    json_extra = ("before", "after")


class HitPage(JsonStruct):
    """`next_offset` asks for the next page. On the last, it is null."""

    hits: list[SplitHit]
    next_offset: int | None


@operation
def search(context: StoreContext, request: SearchRequest) -> HitPage:
    """Find a phrase in names, errors, prompts, outputs, events and artifacts.

    It can be part of a word or path, in any letter case; no character is special. Each hit names
    its span and field.
    """
    limit = request.limit
    one_more = structs.replace(request, limit=None if limit is None else limit + 1)
    hits = [SplitHit(**structs.asdict(hit)) for hit in iter_hits(context, one_more)]
    if limit is None or len(hits) <= limit:
        return HitPage(hits, None)
    return HitPage(hits[:limit], request.offset + limit)


def iter_hits(context: StoreContext, request: SearchRequest) -> Iterator[Hit]:
    """Return the hits one at a time: newest first or, within one run, in time order."""
    kind, kinds = request.kind, get_args(SearchKind)
    if kind is not None and kind not in kinds:
        raise UsageError(f"{kind!r} is not a kind. Use: {', '.join(kinds)}.")
    phrase = Phrase(request.text)
    where = to_run_filter(context, request.filters, request.run)
    hits = hits_in(context, phrase, context.index.search_candidates(phrase, where), kind)
    if request.run is not None:
        hits = iter(sorted(hits, key=attrgetter("at_us")))
    end = None if request.limit is None else min(request.offset + request.limit, _MAX_INDEX)
    return islice(hits, request.offset, end)


def phrase_matcher(context: StoreContext, phrase: Phrase) -> Matcher:
    """Return a matcher that reads this store's content."""
    content = context.index.content
    structure = SharingResolver(lambda key: content(key) if key.startswith("json:") else None)
    return Matcher(phrase, structure.resolve, Resolver(content).resolve)


def hits_in(
    context: StoreContext, phrase: Phrase, candidates: Iterable[Line], kind: str | None
) -> Iterator[Hit]:
    """Return the hits in some of what `Index.search_candidates` yields, in the same order."""
    find = _find_messages if kind in ("prompt", "reply") else _find_hits
    return find(context, phrase, candidates, kind)


def _find_hits(
    context: StoreContext, phrase: Phrase, candidates: Iterable[Line], kind: str | None
) -> Iterator[Hit]:
    labels = scope_labels(context)
    matcher = phrase_matcher(context, phrase)
    trace_of = _trace_loader(context)
    seen = _SeenSpans(trace_of)
    for line in candidates:
        record = line[1]
        if is_event(record):
            event = as_event(line)
            for match in matcher.in_event(event) if kind in (None, "event") else ():
                fields = {"event": event.id, "kind": "event", "name": event.type}
                trace = trace_of(event.run)
                yield _make_hit(trace, event.span, match, labels, at_us=event.ts_us, **fields)
        elif kind != "event" and seen.add(record):
            trace = trace_of(record.run)
            span = trace and trace.by_id.get(record.span or "")
            if span and kind in (None, "artifact", span.kind):
                fields = {"kind": span.kind, "name": span.name}
                for match in matcher.in_span(span):
                    if kind != "artifact" or match.artifact is not None:
                        yield _make_hit(
                            trace, span.id, match, labels, at_us=span.start_us, **fields
                        )


def _find_messages(
    context: StoreContext, phrase: Phrase, candidates: Iterable[Line], kind: str | None
) -> Iterator[Hit]:
    """Search the prompts or the replies as `transcript` shows them, so that each is one hit."""
    from afterlog.analysis.conversation import read_conversation  # other searches start sooner

    labels, trace_of = scope_labels(context), _trace_loader(context)

    @lru_cache(_CACHED_TRACES)
    def hits_by_span(trace: Trace) -> dict[str, list[Hit]]:
        whole = Trace(trace.run, trace.spans, context.index.events(trace.run.id))
        hits: dict[str, list[Hit]] = {}
        for message in read_conversation(
            whole, value_resolver(context), history_resolver(context), {}
        ):
            if message.kind == kind and (excerpt := phrase.excerpt(message.text)):
                span = trace.by_id[message.span]
                fields = {"kind": span.kind, "name": span.name, "at_us": message.start_us}
                match = Match(message.kind, excerpt)
                hit = _make_hit(trace, span.id, match, labels, turn=message.turn, **fields)
                hits.setdefault(span.id, []).insert(0, hit)
        return hits

    seen = _SeenSpans(trace_of)
    for _, record in candidates:
        if record.kind != "tool" and seen.add(record) and (trace := trace_of(record.run)):
            span = trace.by_id.get(record.span or "")
            if span and span.kind != "tool":
                yield from hits_by_span(trace).get(span.id, ())


def _trace_loader(context: StoreContext) -> Callable[[str | None], Trace | None]:
    """Return a function that loads a run's spans, and keeps the latest few."""

    @lru_cache(_CACHED_TRACES)
    def trace_of(run: str | None) -> Trace | None:
        runs = context.index.runs(RunFilter(runs=(run,))) if run else []
        return Trace(runs[0], context.index.spans(runs[0].id), []) if runs else None

    return trace_of


class _SeenSpans:
    """The spans that were searched already.

    Records come newest first, so a run is forgotten once they are older than its start.
    """

    def __init__(self, trace_of: Callable[[str | None], Trace | None]) -> None:
        self._trace_of = trace_of
        self._spans: dict[str | None, set[str | None]] = {}
        self._starts: list[tuple[int, str | None]] = []  # a heap, with the latest start on top

    def add(self, record: StoredRecord) -> bool:
        """Remember the record's span, and return whether it is new."""
        horizon = from_datetime(record.ts) + _MAX_CLOCK_SKEW
        while self._starts and -self._starts[0][0] > horizon:
            del self._spans[heapq.heappop(self._starts)[1]]
        if record.run not in self._spans:
            trace = self._trace_of(record.run)
            start = min(span.start_us for span in trace.spans) if trace else horizon
            heapq.heappush(self._starts, (-start, record.run))
        spans = self._spans.setdefault(record.run, set())
        is_new = record.span not in spans
        spans.add(record.span)
        return is_new


def _make_hit(
    trace: Trace | None, span: str | None, match: Match, labels: dict[str, str], **fields: Any
) -> Hit:
    attempt = _enclosing_attempt(trace, span) if trace and span else None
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
        **fields,
    )


def _enclosing_attempt(trace: Trace, span_id: str) -> Span | None:
    span = trace.by_id.get(span_id)
    while span and not span.attempt:
        span = trace.parent(span)
    return span
