"""The recording API. The functions of the `afterlog` module are one recorder's methods."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from afterlog.config.settings import Settings
from afterlog.model.ids import traceparent
from afterlog.model.records import Kind
from afterlog.recording.context import Carried, current_span
from afterlog.recording.sink import Sink, warn
from afterlog.recording.span import NO_SPAN, Span
from afterlog.recording.start import start
from afterlog.recording.traced import default_name, wrap
from afterlog.storage import posix
from afterlog.storage.masking.masker import ENVIRON
from afterlog.storage.signals import reraise_from_signal_handler

if TYPE_CHECKING:
    from afterlog.integrations.instrument import Instrumentation, Target

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")

_VARIABLES = (
    *(b"AFTERLOG", b"AFTERLOG_DIR", b"AFTERLOG_SCOPE", b"AFTERLOG_LAYOUT", b"AFTERLOG_CONTENT"),
    *(b"AFTERLOG_AGENT", b"AFTERLOG_STAGE", b"AFTERLOG_RUN", b"TRACEPARENT"),
)
_variable = ENVIRON.get


class Recorder:
    """Records to one scope of one store. Both default to what the environment says.

    It is cheap to make, safe to share between threads, and has nothing to flush or close.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, scope: str | None = None
    ) -> None:
        self.sink = _open(path, scope)

    @property
    def dropped(self) -> int:
        """How many records this recorder has failed to write."""
        return self.sink.dropped if self.sink else 0

    def span(self, name: str, /, *, kind: Kind = "step", **data: object) -> Span:
        """Start a span. Use it in a `with` block, or call its `end()`."""
        sink, parent = self._place()
        return NO_SPAN if sink is None else start(sink, parent, name, kind, data)

    def wait(self, name: str, /, **data: object) -> Span:
        """A span of time in which the run waits: for a queue, a lock, a person."""
        return self._span(name, "wait", data)

    def attempt(self, name: str, /, *, limit: int | None = None, **data: object) -> Span:
        """One try at something. Readers number the attempts of one name: "2 of 3"."""
        return self._span(name, "attempt", data if limit is None else {"limit": limit, **data})

    def event(self, type: str, /, **data: object) -> None:
        """Record something that happened, in the current span if there is one."""
        self.current()._event(type, data)

    def current(self) -> Span:
        """The innermost open span. Outside any, a stand-in on which only `event` has an effect."""
        sink, parent = self._place()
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
        """Record each call of a function as a span, with its `input` and its `output`."""
        if callable(name) or hasattr(type(name), "__get__"):
            return self.traced(kind=kind, **data)(name)
        given = name or data.pop("name", None)

        def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
            title: Any = given or default_name(function)

            def open_span(arguments: Callable[[], dict[str, Any]]) -> Span:
                if self._place()[0] is None:
                    return NO_SPAN
                fields = {"input": named} if (named := arguments()) else {}
                return self._span(title, kind, fields | data)

            return wrap(function, open_span)

        return decorate

    def instrument(self, *also: "Target") -> "Instrumentation":
        """Record the calls of the `openai` and `anthropic` clients, until the result's `undo()`.

        `also` adds any of: pydantic-ai, openai-agents, langchain, langgraph, otel, logging.
        """
        # Loaded by name: it is a layer above this one, and most programs never need it.
        module = import_module("afterlog.integrations.instrument")
        done: Instrumentation = module.Instrumentation(self, also)
        return done

    def carry(self, function: Callable[P, R], /) -> Callable[P, R]:
        """Make a function run under the current span, in another thread or process.

        `pool.map(afterlog.carry(work), items)`
        """
        span = self.current()
        return Carried(function, span if span.id else None)

    def environ(self) -> dict[str, str]:
        """A copy of the environment in which a child process joins the current span.

        `subprocess.run(command, env=afterlog.environ())`
        """
        span, environ = self.current(), dict(os.environ)
        if span.sink:
            settings = span.sink.settings
            environ.update(AFTERLOG_DIR=str(settings.store), AFTERLOG_SCOPE=settings.scope)
            if not span.sink.privacy.content:
                environ["AFTERLOG_CONTENT"] = "0"
            if span.run != settings.run:
                environ.pop("AFTERLOG_RUN", None)
            if span.id:
                environ["TRACEPARENT"] = traceparent(span.run, span.id)
        return environ

    def _span(self, name: str, kind: Kind, data: dict[str, Any]) -> Span:
        """As `span`, but a field may be called `kind`."""
        sink, parent = self._place()
        return NO_SPAN if sink is None else start(sink, parent, name, kind, data)

    def _place(self) -> tuple[Sink | None, Span | None]:
        """Where the next record goes, and under which span. A run never crosses stores."""
        if (sink := self.sink) is None:
            return None, None
        span = current_span()
        while span and span.sink is not sink:
            if span.sink and span.sink.settings.store == sink.settings.store:
                break
            span = span.outer
        return sink, span


class _Ambient(Recorder):
    """The module's recorder. Inside another recorder's span, it writes where that span does."""

    def __init__(self) -> None:
        self._latest: tuple[list[object], Sink | None] = [object()], None

    @property
    def sink(self) -> Sink | None:  # type: ignore[override]
        """It follows the variables, which a program or its tests may set at any time."""
        before, sink = self._latest
        if sink is None and before[0] is not None and _variable(b"AFTERLOG") is before[0]:
            return None  # still switched off
        if (values := [*map(_variable, _VARIABLES)]) != before:
            self._latest = values, (sink := _open(None, None))
        return sink

    def _place(self) -> tuple[Sink | None, Span | None]:
        span = current_span()
        return (self.sink, None) if span is None else (span.sink, span)


class _Off(Recorder):
    def __init__(self) -> None:
        self.sink = None

    def __repr__(self) -> str:
        return "afterlog.OFF"


def _open(path: str | os.PathLike[str] | None, scope: str | None) -> Sink | None:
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


DEFAULT_RECORDER: Recorder = _Ambient()
OFF: Recorder = _Off()
"""A recorder that discards everything: the default for a library that takes one."""
