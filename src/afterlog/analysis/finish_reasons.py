"""Tells whether a model's reply was truncated, filtered or refused, in any API's words."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from afterlog.model.rows import Span
from afterlog.model.values import REF, is_ref

CutOff = Literal["truncated", "filtered", "refused"]

_REASON_KEYS = (
    *("stop_reason", "finish_reason"),
    *("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"),
    *("gen_ai.response.stop_reason", "llm.finish_reason", "llm.response.finish_reason"),
    *("llm.response.stop_reason", "ai.response.finishReason", "ai.finishReason"),
)
_LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "gen_ai.request.max_tokens")
_REASONS: dict[CutOff, tuple[str, ...]] = {
    "truncated": ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"),
    "filtered": (
        *("content_filter", "content-filter", "content_filtered", "guardrail_intervened"),
        *("safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii"),
    ),
    "refused": ("refusal",),
}
_BY_REASON = {reason: how for how, reasons in _REASONS.items() for reason in reasons}


def cut_off(call: Span, resolve: Callable[[Any], Any]) -> tuple[CutOff, str] | None:
    """Return how a model call's reply was cut off, and the API's word for it, or None.

    A request for a single token, such as a probe or a classification, is meant to be truncated.

    Args:
        call: A span of any kind. Only a model call that succeeded can have been cut off.
        resolve: Loads content that is stored by reference.
    """
    if call.kind != "model" or call.status != "ok" or call.duplicate:
        return None
    for reason in _finish_reasons(call.data, resolve):
        # Some senders write an enum's whole name, as in `FinishReason.MAX_TOKENS`.
        how = _BY_REASON.get(reason.rpartition(".")[2].lower()) if type(reason) is str else None
        if how and not (how == "truncated" and _asks_for_one_token(call.data)):
            return how, str(reason)
    return None


def _asks_for_one_token(data: dict[str, Any]) -> bool:
    parameters = data["parameters"] if type(data.get("parameters")) is dict else data
    return 1 in map(parameters.get, _LIMIT_KEYS)


def _finish_reasons(data: dict[str, Any], resolve: Callable[[Any], Any]) -> Iterator[object]:
    """Yield the reasons on the call itself, and then those in the messages of its reply."""
    stated = [data[key] for key in _REASON_KEYS if key in data]
    for value in stated:
        yield from value if type(value) is list else [value]
    output = data.get("output")
    if not stated and is_ref(output) and output[REF] == "json":
        output = resolve(output)
    for message in _objects(output):
        yield message.get("finish_reason")
        # OpenAI ends a refusal like any other reply, and marks only its text.
        parts = _objects(message.get("content"))
        if message.get("refusal") or any(part.get("type") == "refusal" for part in parts):
            yield "refusal"


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if type(item) is dict] if type(value) is list else []
