"""The recording API. `afterlog.Recorder` adds `instrument()` to the class defined here."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from afterlog.config.settings import Settings
from afterlog.model.ids import parse_traceparent, traceparent
from afterlog.model.records import Kind
from afterlog.recording.context import Carried, current_span, get_labels
from afterlog.recording.labels import Labels, write_score
from afterlog.recording.sink import Sink, warn
from afterlog.recording.span import NO_SPAN, Span, remote_span
from afterlog.recording.start import start
from afterlog.recording.traced import default_name, wrap
from afterlog.recording.traced_calls import OpenSpan
from afterlog.storage import posix
from afterlog.storage.masking.masker import ENVIRON
from afterlog.storage.signals import reraise_from_signal_handler

if TYPE_CHECKING:
    from afterlog.model.rows import Run

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")

_VARIABLES = (
    *(b"AFTERLOG", b"AFTERLOG_DIR", b"AFTERLOG_SCOPE", b"AFTERLOG_LAYOUT", b"AFTERLOG_CONTENT"),
    *(b"AFTERLOG_AGENT", b"AFTERLOG_STAGE", b"AFTERLOG_RUN", b"AFTERLOG_LABELS", b"TRACEPARENT"),
)
_getenv = ENVIRON.get

# The values of `_VARIABLES` when they were last read, and the sink that they gave.
_ambient: tuple[list[object], Sink | None] = [object()], None


class BaseRecorder:
    """Writes spans and events to one scope of one store. See `afterlog.Recorder`."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, scope: str | None = None
    ) -> None:
        self.sink = _open_sink(path, scope)

    @property
    def dropped(self) -> int:
        """The number of records that this recorder has failed to write."""
        return self.sink.dropped if self.sink else 0

    def span(self, name: str, /, *, kind: Kind = "step", **data: object) -> Span:
        """Start a span under the current one, or a new run if there is none.

        Args:
            name: What the work is called.
            kind: What sort of work it is, such as "agent", "tool" or "model".
            **data: Fields to store with the span.

        Returns:
            The span. Use it in a `with` block, or call its `end()`.
        """
        sink, parent = self._sink_and_parent()
        return NO_SPAN if sink is None else start(sink, parent, name, kind, data)

    def wait(self, name: str, /, **data: object) -> Span:
        """Start a span in which the run waits, such as for a queue, a lock or a person."""
        return self._span(name, "wait", data)

    def attempt(self, name: str, /, *, limit: int | None = None, **data: object) -> Span:
        """Start a span for one attempt. Attempts with the same name are numbered: "2 of 3".

        Args:
            name: What is being attempted.
            limit: The most attempts that will be made.
            **data: Fields to store with the span.
        """
        return self._span(name, "attempt", data if limit is None else {"limit": limit, **data})

    def event(self, type: str, /, **data: object) -> None:
        """Record an event with these fields, in the current span if there is one."""
        self.current()._event(type, data)

    def current(self) -> Span:
        """Return the innermost open span, or else a placeholder on which only `event` works."""
        sink, parent = self._sink_and_parent()
        if sink is None:
            return NO_SPAN
        if parent:
            return parent
        return Span(sink, sink.settings.run or "", sink.settings.parent or "", sink.script)

    @overload
    def traced(self, function: F, /) -> F: ...
    @overload
    def traced(
        self, name: str | None = None, /, *, kind: Kind = "step", **data: object
    ) -> Callable[[F], F]: ...
    def traced(self, name: Any = None, /, *, kind: Kind = "step", **data: object) -> Any:
        """Decorate a function, to record each call as a span with its `input` and `output`.

        Use it bare, or with the arguments of `span`. The name defaults to the function's.
        """
        if callable(name) or hasattr(type(name), "__get__"):
            return self.traced(kind=kind, **data)(name)
        explicit_name = name or data.pop("name", None)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            span_name: Any = explicit_name or default_name(function)

            def open_span(arguments: Callable[[], dict[str, Any]]) -> Span:
                if self._sink_and_parent()[0] is None:
                    return NO_SPAN
                fields = {"input": inputs} if (inputs := arguments()) else {}
                return self._span(span_name, kind, fields | data)

            return wrap(function, OpenSpan(span_name, kind, open_span))

        return decorate

    def labels(self, /, **labels: object) -> Labels:
        """Label the current run. In a `with` block, also label each run that starts inside it.

        `with afterlog.labels(user="u1", prompt="v2"):`

        Args:
            **labels: Values are stored as text. One that is None is left out.
        """
        return Labels(self.current(), labels)

    def score(
        self, run: "str | Span | Run | None", name: str, value: float, comment: str | None = None
    ) -> None:
        """Add a number to a run, at any time and from any process. The latest of a name counts.

        It reads nothing, so it does not check that the run exists. A score that is not valid gives
        a warning, never an exception.

        Args:
            run: The run, its whole id, any of its spans, or None for the current run.
            name: What was measured, such as "helpful".
            value: A finite number. True and False count as 1 and 0.
            comment: Why, in words.
        """
        write_score(self.current(), run, name, value, comment)

    def traceparent(self) -> str:
        """Return the current span as a W3C `traceparent`, for `resume`. Empty if there is none."""
        span = self.current()
        return traceparent(span.run, span.id) if span.id else ""

    def resume(self, traceparent: str | bytes | None, /) -> Span:
        """Continue a run: in a `with` block, new spans go under the span that `traceparent` names.

        `with afterlog.resume(job["traceparent"]):`

        Args:
            traceparent: What `traceparent()` returned, or the W3C header of that name. If it is
                missing or not valid, the block changes nothing.
        """
        text = traceparent.decode("latin-1") if isinstance(traceparent, bytes) else traceparent
        sink, ids = self.current().sink, isinstance(text, str) and parse_traceparent(text)
        return remote_span(sink, *ids) if sink and ids else NO_SPAN

    def carry(self, function: Callable[P, R], /) -> Callable[P, R]:
        """Wrap a function, to keep the current span and labels in another thread or process.

        `pool.map(afterlog.carry(work), items)`
        """
        span = self.current()
        return Carried(function, span if span.id else None, get_labels())

    def environ(self) -> dict[str, str]:
        """Return a copy of the environment in which a child process joins the current span.

        `subprocess.run(command, env=afterlog.environ())`
        """
        span, environ = self.current(), dict(os.environ)
        if span.sink:
            settings = span.sink.settings
            environ.update(AFTERLOG_DIR=str(settings.store), AFTERLOG_SCOPE=settings.scope)
            if not span.sink.privacy.content:
                environ["AFTERLOG_CONTENT"] = "0"
            if labels := settings.labels | (get_labels() or {}):
                environ["AFTERLOG_LABELS"] = ",".join(map("=".join, labels.items()))
            if span.run != settings.run:
                environ.pop("AFTERLOG_RUN", None)
            if span.id:
                environ["TRACEPARENT"] = traceparent(span.run, span.id)
        return environ

    def _span(self, name: str, kind: Kind, data: dict[str, Any]) -> Span:
        """Like `span`, but `data` may have a field called `kind`."""
        sink, parent = self._sink_and_parent()
        return NO_SPAN if sink is None else start(sink, parent, name, kind, data)

    def _sink_and_parent(self) -> tuple[Sink | None, Span | None]:
        """Return the sink for the next record, and its parent span, which is in the same store."""
        if (sink := self.sink) is None:
            return None, None
        span = current_span()
        while span and span.sink is not sink:
            if span.sink and span.sink.settings.store == sink.settings.store:
                break
            span = span.outer
        return sink, span


class AmbientRecorder(BaseRecorder):
    """Writes where the current span does, or else where the environment says.

    It has no state of its own, so all instances behave as one.
    """

    def __init__(self) -> None:
        pass

    @property
    def sink(self) -> Sink | None:  # type: ignore[override]
        """The sink that the environment names now. A program may change that at any time."""
        global _ambient
        before, sink = _ambient
        if sink is None and before[0] is not None and _getenv(b"AFTERLOG") is before[0]:
            return None  # still switched off
        if (values := [*map(_getenv, _VARIABLES)]) != before:
            _ambient = values, (sink := _open_sink(None, None))
        return sink

    def _sink_and_parent(self) -> tuple[Sink | None, Span | None]:
        span = current_span()
        return (self.sink, None) if span is None else (span.sink, span)


class NullRecorder(BaseRecorder):
    """Discards everything."""

    def __init__(self) -> None:
        self.sink = None


def _open_sink(path: str | os.PathLike[str] | None, scope: str | None) -> Sink | None:
    """Return a sink, or None if recording is off. A failure gives a warning, not an exception."""
    try:
        settings = Settings.load(path, None if scope is None else str(scope))
        if settings.enabled and posix.SUPPORTED:
            return Sink(settings)
        if settings.enabled:
            warn("recording is off", f"{posix.UNSUPPORTED} The program goes on.")
    except Exception as error:
        reraise_from_signal_handler(error)
        warn("cannot record", f"{error!r}. The program goes on.")
    return None


AMBIENT = AmbientRecorder()
NULL = NullRecorder()
