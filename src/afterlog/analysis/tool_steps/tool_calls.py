"""Finding the tool calls that replies asked for, and their results in later requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from afterlog.model.messages import Part, as_messages, read_message
from afterlog.model.rows import Span
from afterlog.model.values import is_ref

_MOST_PLAIN_REPLIES = 2
"""How many of the model's own messages, such as a prefill, may follow the last result."""


class Content(Protocol):
    """Reads stored values. `storage.shared_lists.TailReader` is one."""

    def resolve(self, value: Any) -> Any: ...
    def without_long_texts(self, value: Any) -> Any: ...
    def newest_first(self, value: Any) -> Iterator[Any]: ...


class ToolCall(msgspec.Struct, eq=False):
    """A tool call: `request` is in the reply of `asked_by`, and `result` was sent by `sent_by`."""

    asked_by: Span
    request: Part
    arguments: Any
    result: Part | None = None
    sent_by: Span | None = None


def find_tool_calls(calls: Iterable[Span], content: Content) -> list[ToolCall]:
    """Return the tool calls of some model calls, which must be in time order.

    Only the end of each request is read, so the time follows the size of what is stored.
    """
    found: list[ToolCall] = []
    waiting = _Waiting(content)
    for call in calls:
        if waiting:
            waiting.read_results(call)
        output = content.without_long_texts(call.data.get("output"))
        for message in as_messages(output, "assistant") if type(output) is list else ():
            for part in read_message(message).parts:
                if part.form == "call":
                    found.append(ToolCall(call, part, _arguments(part, content)))
                    waiting.add(found[-1])
    return found


class _Waiting:
    """The tool calls that have no result yet, by their id or else by their name and arguments."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._calls: defaultdict[object, list[ToolCall]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._calls)

    def add(self, call: ToolCall) -> None:
        self._calls[call.request.id or _key(call.request, call.arguments)].append(call)

    def read_results(self, call: Span) -> None:
        """Hand out the results at the end of a call's request."""
        results: dict[str, list[Part]] = {}  # by id or else by name, newest first
        plain_replies = 0
        for stored in self._content.newest_first(call.data.get("input")):
            message = read_message(stored)
            for part in reversed(message.parts):
                if part.form == "result":
                    results.setdefault(part.id or part.name, []).append(part)
            requests = [part for part in message.parts if part.form == "call"]
            answered = [self._answer(request, results, call) for request in reversed(requests)]
            plain_replies += message.role == "assistant" and not requests
            if not all(answered) or plain_replies > _MOST_PLAIN_REPLIES:
                return
        # The server holds the earlier messages, as with `previous_response_id`.
        for parts in results.values():
            if parts and parts[0].id:
                self._give(parts[0].id, parts[0], call)

    def _answer(self, request: Part, results: dict[str, list[Part]], call: Span) -> bool:
        """Give its result to the tool call that the history repeats, if that is waiting."""
        keys = (request.id, request.name, "")
        if not (candidates := next(filter(None, map(results.get, keys)), None)):
            return False
        result = candidates.pop(0)
        # Where the model gives no id, a client may make one up.
        return self._give(request.id, result, call) or self._give(
            _key(request, _arguments(request, self._content)), result, call
        )

    def _give(self, key: object, result: Part, call: Span) -> bool:
        waiting = self._calls.get(key, [])
        for index in reversed(range(len(waiting))):
            if waiting[index].asked_by.end_us <= call.end_us:
                tool_call = waiting.pop(index)
                tool_call.result, tool_call.sent_by = result, call
                if not waiting:
                    del self._calls[key]
                return True
        return False


def _key(request: Part, arguments: Any) -> object:
    return request.name, msgspec.json.encode(arguments or {}, order="sorted")


def _arguments(request: Part, content: Content) -> Any:
    """Return a call's arguments as an object, if they are one in JSON."""
    value = content.resolve(request.value) if is_ref(request.value) else request.value
    if type(value) is str:
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value, type=dict)
        return {"input": value} if value else {}
    return value
