"""One whole run, ready to be read or analysed."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import short_id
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
        """Yield the span's parent, and so on up to the root."""
        while parent := self.parent(span):
            yield (span := parent)

    def subtree(self, span: Span) -> Iterator[Span]:
        """Yield the span and all its descendants, in tree order."""
        stack = [span]
        while stack:
            yield (span := stack.pop())
            stack += reversed(self.children(span))

    def span(self, prefix: str) -> Span:
        """Return the span whose id starts with `prefix`.

        Raises NotFoundError if there is none, and UsageError if there are several.
        """
        prefix = prefix.strip().lower()
        matches = [span for span in self.spans if span.id.startswith(prefix)]
        if not matches:
            run = short_id(self.run.id)
            raise NotFoundError(f"Run {run} has no span {prefix!r}. See: afterlog show {run} --all")
        if len(matches) > 1:
            examples = ", ".join(span.id for span in matches[:3])
            raise UsageError(f"{len(matches)} spans start with {prefix!r}, such as {examples}.")
        return matches[0]

    def until(self, now_us: int) -> "Trace":
        """Return a copy in which the running spans last until `now_us`. Others are shared."""
        spans = [
            replace(span, end_us=max(span.end_us, now_us)) if span.status == "running" else span
            for span in self.spans
        ]
        return Trace(replace(self.run, end_us=max(self.run.end_us, now_us)), spans, self.events)

    def _number_attempts(self) -> None:
        """Give each attempt its number and its series.

        Attempts of one name under one parent are a series. So are consecutive ones that are each
        alone under their parent, until one passes.
        """
        attempts = sorted((s for s in self.spans if s.kind == "attempt"), key=lambda s: s.start_us)
        siblings = Counter((span.parent, span.name) for span in attempts)
        latest: dict[tuple[str | None, str], Span] = {}
        for span in attempts:
            parent = self.parent(span)
            is_retry = parent is not None and parent.kind in ("model", "tool")
            is_alone = siblings[span.parent, span.name] == 1 and not is_retry
            key = (None if is_alone else span.parent, span.name)
            previous = latest.get(key)
            if previous and is_alone:
                passed = previous.status == "ok" and previous.findings == []
                overlaps = not previous.is_open and previous.end_us > span.start_us + 1000
                previous = None if passed or overlaps else previous
            span.attempt = (previous.attempt or 0) + 1 if previous else 1
            span.series = previous.series if previous else span.id
            latest[key] = span


def resolve_status(writers: Iterable[Process], liveness: Liveness) -> Status | None:
    """Return `running` if any writer is alive, else `crashed` if any has died, else None."""
    statuses = set(map(liveness, writers))
    if "running" in statuses:
        return "running"
    return "crashed" if "crashed" in statuses else None


def resolve_run_status(run: Run, liveness: Liveness, now_us: int) -> Run:
    """Update an open run's status and end, by whether its writers are alive."""
    if status := resolve_status(run.writers, liveness):
        run.status = status
        if status == "running":
            run.end_us = max(run.end_us, now_us)
    return run


def resolve_span_statuses(run: Run, spans: list[Span], liveness: Liveness) -> None:
    """Update the status of each span that has no end. Resolve the run's status first."""
    for span in spans:
        if span.status == "unfinished":
            if span.id == SYNTHETIC_ROOT_ID:
                span.status = run.status
            elif span.writer:
                span.status = liveness(span.writer)
            if span.status == "running":
                span.end_us = max(span.end_us, run.end_us)
