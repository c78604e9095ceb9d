"""Make OpenTelemetry's own propagation carry the id of the current run."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import wrapt
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.propagators.textmap import default_setter
from opentelemetry.sdk import trace as sdk

from afterlog.integrations.common import guarded
from afterlog.integrations.patches import patch
from afterlog.model.ids import is_run_id


def install(run_for: Callable[[sdk.Tracer], str | None], current: Callable[[], str | None]) -> None:
    """Patch OpenTelemetry for good. Nothing changes while the two functions return nothing.

    A trace that begins inside a run takes the run's id. It gets no parent, since the program's own
    exporters would never see that span, and it is sampled as before.

    Args:
        run_for: Returns the run in which a tracer's next span will be recorded.
        current: Returns the `traceparent` to send when OpenTelemetry has no span of its own.
    """
    unpatched: Any = sdk.Tracer.start_span

    def start_span(method: Any, tracer: Any, args: Any, kwargs: Any) -> Any:
        context = args[1] if len(args) > 1 else kwargs.get("context")
        # To pass an empty context inside a span is to ask for a trace of its own.
        if not (_has_span(None) or _has_span(context)) and is_run_id(run := run_for(tracer) or ""):
            return unpatched(_TracerOfRun(tracer, run), *args, **kwargs)
        return method(*args, **kwargs)

    def inject(method: Any, propagator: Any, args: Any, kwargs: Any) -> None:
        method(*args, **kwargs)
        add_traceparent(*args, **kwargs)

    @guarded
    def add_traceparent(carrier: Any, context: Any = None, setter: Any = default_setter) -> None:
        if not _has_span(context) and (traceparent := current()):
            setter.set(carrier, "traceparent", traceparent)

    patch("opentelemetry.sdk.trace", {"Tracer.start_span": start_span}, ExitStack())
    injectors = {"TraceContextTextMapPropagator.inject": inject}
    patch("opentelemetry.trace.propagation.tracecontext", injectors, ExitStack())


def _has_span(context: Context | None) -> bool:
    return trace.get_current_span(context).get_span_context().is_valid


class _TracerOfRun(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A tracer whose new trace has a run's id."""

    def __init__(self, tracer: sdk.Tracer, run: str) -> None:
        super().__init__(tracer)
        self._self_run = run  # wrapt keeps names with this prefix on the proxy itself

    @property
    def id_generator(self) -> "_TracerOfRun":
        return self

    def generate_trace_id(self) -> int:
        return int(self._self_run, 16)

    def generate_span_id(self) -> int:
        return int(self.__wrapped__.id_generator.generate_span_id())

    def is_trace_id_random(self) -> bool:
        return False
