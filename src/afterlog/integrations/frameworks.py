"""Record agent frameworks, through their own or OpenInference's OpenTelemetry instrumentation.

Instrumentation that we enable gets a tracer provider of its own, so that its prompts reach none of
the program's exporters. Instrumentation that the program has already enabled is left as it is.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from afterlog.integrations.common import GetRecorder, guarded
from afterlog.integrations.otel import attach, global_provider, new_provider, recorded_span
from afterlog.integrations.patches import around, around_async, patch
from afterlog.recording.context import FOREIGN_SPAN_FINDERS
from afterlog.recording.sink import warn
from afterlog.recording.span import Span

_model_run: ContextVar[Any] = ContextVar("afterlog.langchain", default=None)


def pydantic_ai(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record Pydantic AI's agents, until `undo` is closed."""
    from pydantic_ai import Agent, InstrumentationSettings

    if Agent._instrument_default:
        _use_global_provider("Pydantic AI", get_recorder, undo)
    else:
        provider, meters = _private_provider(get_recorder, undo), NoOpMeterProvider()
        Agent.instrument_all(
            InstrumentationSettings(tracer_provider=provider, meter_provider=meters)
        )
        undo.callback(Agent.instrument_all, False)


def openai_agents(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record the OpenAI Agents SDK, until `undo` is closed."""
    import agents  # noqa: F401  # without it, the instrumentor only logs that it did nothing
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    _enable(OpenAIAgentsInstrumentor(), get_recorder, undo, exclusive_processor=False)
    starts = {"OpenInferenceTracingProcessor.on_trace_start": around(_in_session)}
    patch("openinference.instrumentation.openai_agents._processor", starts, undo)


def _in_session(processor: object, trace: object) -> AbstractContextManager[Any]:
    """Give a trace's span the SDK's `group_id`, which names a conversation, as its `session.id`."""
    from openinference.instrumentation import using_session

    group = getattr(trace, "group_id", None)
    return using_session(group) if type(group) is str else nullcontext()


def celery(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record Celery's tasks, each under the span that sent it, until `undo` is closed."""
    from opentelemetry.instrumentation.celery import CeleryInstrumentor  # type: ignore[import-not-found,unused-ignore]

    _enable(CeleryInstrumentor(), get_recorder, undo, meter_provider=NoOpMeterProvider())


def langchain(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record LangChain and LangGraph, until `undo` is closed.

    OpenInference never makes LangChain's spans current, so this asks LangChain for the current one.
    """
    import langchain_core.runnables.config  # noqa: F401
    from openinference.instrumentation.langchain import LangChainInstrumentor, get_current_span

    instrumentor = LangChainInstrumentor()
    _enable(instrumentor, get_recorder, undo)

    @guarded
    def current_step() -> Span | None:
        return recorded_span(get_current_span()) if _is_enabled(instrumentor) else None

    @guarded
    def current_model() -> Span | None:
        run = _model_run.get()
        return (
            recorded_span(instrumentor.get_span(run)) if run and _is_enabled(instrumentor) else None
        )

    for find in (current_step, current_model):
        FOREIGN_SPAN_FINDERS.append(find)
        undo.callback(FOREIGN_SPAN_FINDERS.remove, find)
    starts = {
        "CallbackManager.on_chat_model_start": _on_model_start,
        "AsyncCallbackManager.on_chat_model_start": _on_model_start_async,
    }
    generates = {
        "BaseChatModel._generate_with_cache": around(_on_generate),
        "BaseChatModel._agenerate_with_cache": around_async(_on_generate),
    }
    patch("langchain_core.callbacks.manager", starts, undo)
    patch("langchain_core.language_models.chat_models", generates, undo)


def _private_provider(get_recorder: GetRecorder, undo: ExitStack) -> TracerProvider:
    provider = new_provider(sampler=ALWAYS_ON, shutdown_on_exit=False)
    attach(provider, get_recorder, undo)
    return provider


def _is_enabled(instrumentor: Any) -> bool:
    return bool(instrumentor.is_instrumented_by_opentelemetry)


def _enable(
    instrumentor: Any, get_recorder: GetRecorder, undo: ExitStack, **options: object
) -> None:
    if _is_enabled(instrumentor):
        _use_global_provider(type(instrumentor).__name__, get_recorder, undo)
    else:
        instrumentor.instrument(tracer_provider=_private_provider(get_recorder, undo), **options)
        undo.callback(instrumentor.uninstrument)


def _use_global_provider(name: str, get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record a framework that the program has instrumented, through the global tracer provider."""
    provider = global_provider()
    if isinstance(provider, TracerProvider):
        attach(provider, get_recorder, undo)
    else:
        advice = "add afterlog.integrations.otel.SpanProcessor() to its tracer provider."
        warn(f"{name} is already instrumented", advice)


# LangChain's "current run" is never a model's run. These remember that one, so that the client's
# span for the same call goes under it and counts once. `stream` starts one run, which the first two
# see. `generate` starts many, and passes each to `_generate_with_cache`.


def _on_model_start(method: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _remember_model_run(method(*args, **kwargs))


async def _on_model_start_async(method: Any, manager: Any, args: Any, kwargs: Any) -> Any:
    return _remember_model_run(await method(*args, **kwargs))


@contextmanager
def _on_generate(*args: Any, **kwargs: Any) -> Iterator[None]:
    _remember_model_run([kwargs.get("run_manager")])
    yield


def _remember_model_run(run_managers: Any) -> Any:
    with suppress(Exception):
        _model_run.set(run_managers[0].run_id)
    return run_managers
