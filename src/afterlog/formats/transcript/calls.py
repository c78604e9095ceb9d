"""Model calls whose start the transcript gives, and billed calls outside the conversation.

The latter have `data["aside"]`, so that their model is not taken for the run's.
"""

from typing import Any

from afterlog.formats.transcript.conversation import Conversation
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.spans import non_empty
from afterlog.model.records import UPDATE, Usage

_SHORTEST_UNIQUE_ID = 20


def is_unique_id(response_id: str | None) -> bool:
    """Return whether a reply's ID is unique everywhere. Local servers reuse `chatcmpl-123`."""
    return len(response_id or "") >= _SHORTEST_UNIQUE_ID


def start_call_at(conversation: Conversation, key: str | None, sent: int | None) -> ModelCall:
    """Start a model call at the time that it was sent, if known, but not before the last row."""
    earliest, now = conversation.previous_time, conversation.state.now
    conversation.previous_time = min(max(sent or earliest, earliest), now)
    return conversation.start_call(key)


def add_side_call(
    conversation: Conversation,
    key: str,
    name: str,
    usage: Usage | None,
    *,
    ms: float | None = None,
    parent: str | None = None,
    **data: Any,
) -> None:
    """Add a model call that ends now and is no part of the conversation, such as a cache's warming.

    It leaves the turn as it is. `parent` defaults to the turn in progress, or else the session.
    """
    state = conversation.state
    if not state.begun:
        return
    in_turn = state.turn and state.provisional_status != "ok"
    conversation.spans.end(
        conversation.call_span(key),
        state.now,
        parent=parent or (state.turn if in_turn else conversation.span),
        kind="model",
        name=name,
        ms=ms,
        usage=usage,
        data=non_empty(aside=True, **data),
    )


def describe_compaction(
    conversation: Conversation, span: str, summary: str | None, usage: Usage | None, **data: Any
) -> None:
    """Give a compaction that was just added its summary and tokens. The next call is sent that."""
    fields = non_empty(output=summary, aside=True, **data)
    conversation.spans.add(UPDATE, span, conversation.state.now, usage=usage, data=fields)
    conversation.add_input("user", summary)
