"""Switching on a framework's own or OpenInference's instrumentation, and recording it.

What we switch on gets a tracer provider of its own, so that its prompts reach none of the
program's exporters. What the program has already switched on stays as it is.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from afterlog.integrations.otel import join, new_provider, record_of
from afterlog.integrations.patches import Method, Patches, around
from afterlog.integrations.writing import Source, guarded
from afterlog.recording.context import FOREIGN_SPAN_FINDERS
from afterlog.recording.sink import warn
from afterlog.recording.span import Span

_model_run: ContextVar[Any] = ContextVar("afterlog.langchain", default=None)


def pydantic_ai(source: Source, undo: ExitStack) -> None:
    from pydantic_ai import Agent, InstrumentationSettings

    if Agent._instrument_default:
        _listen("Pydantic AI", source, undo)
    else:
        provider, meters = _own_provider(source, undo), NoOpMeterProvider()
        Agent.instrument_all(
            InstrumentationSettings(tracer_provider=provider, meter_provider=meters)
        )
        undo.callback(Agent.instrument_all, False)


def openai_agents(source: Source, undo: ExitStack) -> None:
    import agents  # noqa: F401  # without it, the instrumentor only logs that it did nothing
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    _switch_on(OpenAIAgentsInstrumentor(), source, undo, exclusive_processor=False)


def langchain(source: Source, undo: ExitStack) -> None:
    """OpenInference never makes LangChain's spans current, so we ask LangChain where it is."""
    import langchain_core.runnables.config  # noqa: F401
    from openinference.instrumentation.langchain import LangChainInstrumentor, get_current_span

    instrumentor = LangChainInstrumentor()
    _switch_on(instrumentor, source, undo)

    @guarded
    def current_step() -> Span | None:
        return record_of(get_current_span()) if _is_on(instrumentor) else None

    @guarded
    def current_model() -> Span | None:
        run = _model_run.get()
        return record_of(instrumentor.get_span(run)) if run and _is_on(instrumentor) else None

    for find in (current_step, current_model):
        FOREIGN_SPAN_FINDERS.append(find)
        undo.callback(FOREIGN_SPAN_FINDERS.remove, find)
    starts = {
        "CallbackManager.on_chat_model_start": _note_model,
        "AsyncCallbackManager.on_chat_model_start": _note_model_async,
    }
    generates = {
        "BaseChatModel._generate_with_cache": around(_generating),
        "BaseChatModel._agenerate_with_cache": around(_generating),
    }
    modules: dict[str, Any] = {
        "langchain_core.callbacks.manager": starts,
        "langchain_core.language_models.chat_models": generates,
    }
    Patches(modules, undo)


def _own_provider(source: Source, undo: ExitStack) -> TracerProvider:
    provider = new_provider(sampler=ALWAYS_ON, shutdown_on_exit=False)
    join(provider, source, undo)
    return provider


def _is_on(instrumentor: Any) -> bool:
    return bool(instrumentor.is_instrumented_by_opentelemetry)


def _switch_on(instrumentor: Any, source: Source, undo: ExitStack, **options: object) -> None:
    if _is_on(instrumentor):
        _listen(type(instrumentor).__name__, source, undo)
    else:
        instrumentor.instrument(tracer_provider=_own_provider(source, undo), **options)
        undo.callback(instrumentor.uninstrument)


def _listen(name: str, source: Source, undo: ExitStack) -> None:
    provider = trace.get_tracer_provider()
    if isinstance(provider, TracerProvider):
        join(provider, source, undo)
    else:
        advice = "add afterlog.integrations.otel.SpanProcessor() to its tracer provider."
        warn(f"{name} is already instrumented", advice)


# LangChain's current run is never a model's. These note that one, so that the client's record of
# the same call goes under it and counts once. `stream` only starts a run; `generate` starts many.


def _note_model(original: Method) -> Method:
    def start(*args: Any, **kwargs: Any) -> Any:
        return _noted(original(*args, **kwargs))

    return start


def _note_model_async(original: Method) -> Method:
    async def start(*args: Any, **kwargs: Any) -> Any:
        return _noted(await original(*args, **kwargs))

    return start


def _noted(managers: Any) -> Any:
    with suppress(Exception):
        _model_run.set(managers[0].run_id)
    return managers


@contextmanager
def _generating(*args: Any, **kwargs: Any) -> Iterator[None]:
    _noted([kwargs.get("run_manager")])
    yield
