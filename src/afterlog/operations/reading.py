"""Reading a store: one run's tree, its artifacts, and records as they are stored."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, Unpack

from msgspec import Struct
from msgspec.structs import replace

from afterlog.index.base import RecordFilter
from afterlog.model.errors import NotFoundError
from afterlog.model.records import Artifact
from afterlog.model.rows import Run, Span
from afterlog.model.sessions import nest_runs
from afterlog.model.trace import Trace, resolve_span_statuses
from afterlog.model.values import citing_messages
from afterlog.operations.runs import Filters, Runs
from afterlog.storage.content import Resolver
from afterlog.storage.lines import to_dict

_POLL_SECONDS = 0.2


class StoredArtifact(Struct, frozen=True):
    """An artifact and the span that holds it. `Store.artifact` gives the content."""

    run: str
    span: str
    span_name: str
    attempt: int | None
    name: str
    format: str
    size: int | None


class Reading(Runs):
    def trace(self, run: str | None = None, *, content: bool = False) -> Trace:
        """A whole run. Large values are references with a preview, unless `content` is set."""
        trace = self._nest(self._trees([self.run(run)])[0])
        if content:
            for span, whole in zip(trace.spans, self.whole(trace.spans, trace), strict=True):
                span.data = whole.data
            for event in trace.events:
                event.data = self.resolve(event.data)
        return trace

    def span(self, span: str, run: str | None = None) -> Span:
        """One span of a run, by the start of its id, with its values whole."""
        trace = self.trace(run)
        return next(self.whole([trace.span(span)], trace))

    def whole(self, spans: Iterable[Span], trace: Trace | None = None) -> Iterator[Span]:
        """Copies of the spans with their values whole, made one at a time.

        A message may cite a tool's output. Giving the spans' `trace` saves reading their run again.
        """
        resolve = Resolver(self.index.content).resolve

        @lru_cache(1)
        def by_id(run: str) -> dict[str, Span]:
            if trace and run == trace.run.id:
                return trace.by_id
            return {span.id: span for span in self.index.spans(run)}

        for span in spans:
            data = resolve(span.data)
            for message in citing_messages(data):
                if (tool := by_id(span.run).get(message["span"])) and tool.run == span.run:
                    message["content"] = resolve(tool.data.get("output", ""))
            yield replace(span, data=data)

    def resolve(self, value: Any) -> Any:
        """A stored value with its content in place of each reference."""
        return Resolver(self.index.content).resolve(value)

    def events(
        self,
        *,
        run: str | None = None,
        types: Sequence[str] = (),
        source: str | None = None,
        tail: int | None = None,
        follow: bool = False,
        **filters: Unpack[Filters],
    ) -> Iterator[dict[str, Any]]:
        """Records as they are stored, each with its `id`, in time order. Here, no run means all.

        `types` and `source` take globs, and the filters are those of `runs`. With `follow`, it goes
        on to wait for new records.
        """
        where = self._where(run=run, **filters)
        globs = (types,) if isinstance(types, str) else tuple(types)
        select = RecordFilter(where=where, types=globs, source=source)
        return (
            self._follow(select, tail) if follow else map(to_dict, self.index.records(select, tail))
        )

    def artifacts(
        self, run: str | None = None, *, span: str | None = None, attempt: int | None = None
    ) -> list[StoredArtifact]:
        """A run's artifacts, or those in and under one span, or in the attempts with one number."""
        return [entry for entry, _ in _artifacts(self.trace(run), span, attempt)]

    def artifact(
        self, run: str | None, name: str, *, span: str | None = None, attempt: int | None = None
    ) -> Any:
        """An artifact's text, bytes or JSON value. Of several with one name, the last."""
        trace = self.trace(run)
        found = list(_artifacts(trace, span, attempt))
        named = [pair for pair in found if pair[0].name == name]
        if not named:
            names = ", ".join(dict.fromkeys(entry.name for entry, _ in found)) or "none"
            raise NotFoundError(
                f"Run {trace.run.id[:8]} has no artifact {name!r} there. It has: {names}."
            )
        holder = trace.span(span).id if span else None
        own = [pair for pair in named if pair[0].span == holder]
        return self.resolve((own or named)[-1][1].value)

    def _spans(self, run: Run) -> list[Span]:
        spans = self.index.spans(run.id)
        resolve_span_statuses(run, spans, self.index.liveness)
        return spans

    def _trace(self, run: Run) -> Trace:
        spans = self._spans(run)
        self._prices.price_spans(spans)
        return Trace(run, spans, self.index.events(run.id))

    def _nest(self, tree: Sequence[Run]) -> Trace:
        return nest_runs([self._trace(one) for one in tree])

    def _follow(self, select: RecordFilter, tail: int | None) -> Iterator[dict[str, Any]]:
        for arrived in self.index.follow(select, tail):
            yield from map(to_dict, arrived)
            time.sleep(_POLL_SECONDS)


def _artifacts(
    trace: Trace, span: str | None, attempt: int | None
) -> Iterator[tuple[StoredArtifact, Artifact]]:
    top = trace.span(span) if span else trace.root
    numbers = {top.parent: next((s.attempt for s in trace.ancestors(top) if s.attempt), None)}
    for holder in trace.subtree(top):
        number = numbers[holder.id] = holder.attempt or numbers[holder.parent]
        if attempt in (None, number):
            for one in holder.artifacts:
                place = (holder.run, holder.id, holder.name, number)
                yield StoredArtifact(*place, one.name, one.format, one.size), one
