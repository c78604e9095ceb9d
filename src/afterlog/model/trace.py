"""One whole run, ready to be read or analysed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, Span
from afterlog.model.tree import SYNTHETIC_ROOT_ID

Liveness = Callable[[Process], Status]
"""What has become of the spans that a process has open: running, crashed or unfinished."""


class Trace:
    """A run with its spans in tree order, root first, and its events in time order."""

    def __init__(self, run: Run, spans: list[Span], events: list[Event]) -> None:
        self.run = run
        self.spans = spans
        self.events = events
        self.root = spans[0]
        self.by_id = {span.id: span for span in spans}
        self._children: dict[str | None, list[Span]] = {}
        for span in spans:
            self._children.setdefault(span.parent, []).append(span)
        self._number_attempts()

    def children(self, span: Span) -> list[Span]:
        return self._children.get(span.id, [])

    def parent(self, span: Span) -> Span | None:
        return self.by_id.get(span.parent or "")

    def ancestors(self, span: Span) -> Iterator[Span]:
        """From the span's parent up to the root."""
        while parent := self.parent(span):
            yield (span := parent)

    def subtree(self, span: Span) -> Iterator[Span]:
        """The span and everything under it, in tree order."""
        stack = [span]
        while stack:
            yield (span := stack.pop())
            stack += reversed(self.children(span))

    def span(self, prefix: str) -> Span:
        """The span with this id, or this unique start of one."""
        prefix = prefix.strip().lower()
        found = [span for span in self.spans if span.id.startswith(prefix)]
        if not found:
            run = self.run.id[:8]
            raise NotFoundError(f"Run {run} has no span {prefix!r}. See: afterlog show {run} --all")
        if len(found) > 1:
            some = ", ".join(span.id for span in found[:3])
            raise UsageError(f"{len(found)} spans start with {prefix!r}, such as {some}.")
        return found[0]

    def until(self, now_us: int) -> "Trace":
        """A copy in which what is running has gone on until then. It shares the other spans."""
        spans = [
            replace(span, end_us=max(span.end_us, now_us)) if span.status == "running" else span
            for span in self.spans
        ]
        return Trace(replace(self.run, end_us=max(self.run.end_us, now_us)), spans, self.events)

    def _number_attempts(self) -> None:
        """Attempts of one name under one parent are a series, and so are lone ones in a row."""
        attempts = sorted((s for s in self.spans if s.kind == "attempt"), key=lambda s: s.start_us)
        siblings = Counter((span.parent, span.name) for span in attempts)
        latest: dict[tuple[str | None, str], Span] = {}
        for span in attempts:
            parent = self.parent(span)
            retry = parent is not None and parent.kind in ("model", "tool")
            lone = siblings[span.parent, span.name] == 1 and not retry
            key = (None if lone else span.parent, span.name)
            before = latest.get(key)
            if before and lone:
                passed = before.status == "ok" and before.findings == []
                overlaps = not before.is_open and before.end_us > span.start_us + 1000
                before = None if passed or overlaps else before
            span.attempt = (before.attempt or 0) + 1 if before else 1
            span.series = before.series if before else span.id
            latest[key] = span


def resolve_status(writers: Iterable[Process], liveness: Liveness) -> Status | None:
    """What these have open is running if any of them is, else crashed if any is."""
    statuses = set(map(liveness, writers))
    if "running" in statuses:
        return "running"
    return "crashed" if "crashed" in statuses else None


def resolve_run_status(run: Run, liveness: Liveness, now_us: int) -> Run:
    if status := resolve_status(run.writers, liveness):
        run.status = status
        if status == "running":
            run.end_us = max(run.end_us, now_us)
    return run


def resolve_span_statuses(run: Run, spans: list[Span], liveness: Liveness) -> None:
    """Say what became of the spans that have no end. The run is settled first."""
    for span in spans:
        if span.status == "unfinished":
            if span.id == SYNTHETIC_ROOT_ID:
                span.status = run.status
            elif span.writer:
                span.status = liveness(span.writer)
            if span.status == "running":
                span.end_us = max(span.end_us, run.end_us)
