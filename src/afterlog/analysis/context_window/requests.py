"""Linking model calls whose whole requests are stored, by the messages that they share.

A call continues the earlier call whose messages are the longest start of its own. So parallel
conversations stay apart, and a fork has two calls that continue one. Where the server holds the
earlier messages, the request names the reply or the conversation that it continues.
"""

from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

import msgspec
from msgspec.structs import replace

from afterlog.analysis.context_window.items import (
    Arrival,
    Call,
    Item,
    Resolve,
    prompt_item,
    result_item,
    size_of,
)
from afterlog.analysis.histories import Chats, History, plain_text
from afterlog.model.messages import Message, Part
from afterlog.model.rows import Span
from afterlog.model.values import one_line, text_of

ToolsBetween = Callable[[Call, Call], list[Span]]

DEFINITIONS = ("systemPrompt", "tools")
"""The names of the messages in which a transcript notes the instructions and the tools."""

_EXCERPT_LENGTH = 30


class _Request(msgspec.Struct, frozen=True):
    history: History
    instructions: str = ""
    tools: dict[str, str] = {}
    """Each tool's definition, by its name."""


class Requests:
    """Links the calls of one run. They must be given in time order.

    Args:
        root: The run's root span.
        resolve: Returns a stored value with its content in place of each reference.
        resolve_history: The same, but it may return a chat's messages as a `SharedList`.
    """

    def __init__(self, root: Span, resolve: Resolve, resolve_history: Resolve) -> None:
        self._root = root
        self._resolve, self._chats = resolve, Chats(resolve_history)
        self._empty = _Request(History())
        self._latest_with: dict[History, Call] = {}
        self._by_server_id: dict[str, Call] = {}
        self._requests: dict[str, _Request] = {}
        self._first_messages: dict[str, tuple[Call, list[Arrival]]] = {}
        self._tool_lists: dict[str, dict[str, str]] = {}

    def link(self, call: Call, latest: Call | None, tools_between: ToolsBetween) -> None:
        """Fill in what a call continues, and what is new in it. `latest` is its agent's last."""
        request = self._requests[call.span.id] = self._read(call.span)
        if previous := self._held_by_server(call):
            call.previous, reply_size = previous, previous.reply_size
            self._add_arrivals(call, list(request.history.newest_first()), tools_between)
            previous.reply_size = reply_size  # the request does not repeat the reply
            return
        new: list[History] = []
        for history in request.history.newest_first():
            if history in self._latest_with:
                call.previous = self._latest_with[history]
                break
            new.append(history)
        has_replies = any(h.message and h.message.role == "assistant" for h in new)
        if call.previous and call.previous.conversation != call.conversation and not has_replies:
            call.previous, new = None, list(request.history.newest_first())
        if not call.previous and has_replies and latest and latest.span.id in self._requests:
            call.previous, new = latest, self._after_rewrite(call, request, latest)
        self._latest_with[request.history] = call
        self._add_arrivals(call, new, tools_between)

    def _held_by_server(self, call: Call) -> Call | None:
        """Return the call that this one continues without repeating it, and note its own ids."""
        parameters = call.span.data.get("parameters")
        named = parameters if type(parameters) is dict else {}
        conversation = text_of(named.get("conversation") or "")
        previous = self._by_server_id.get(
            text_of(named.get("previous_response_id") or conversation)
        )
        ids = (call.span.label("response_id"), conversation)
        self._by_server_id |= dict.fromkeys(filter(None, ids), call)
        return previous

    def _add_arrivals(self, call: Call, new: list[History], tools_between: ToolsBetween) -> None:
        """Fill in what a linked call added to the window. `new` has its messages, newest first."""
        request = self._requests[call.span.id]
        messages = [history.message for history in reversed(new) if history.message]
        if not call.previous:
            size = sum(map(self._size, messages))
            first = Arrival(Item(call.span.id, "start", "first messages"), size)
            call.arrivals = [*_added_start(call, self._empty, request), first]
            return
        before = self._requests[call.previous.span.id]
        call.changed = _changed_start(before, request) or call.changed
        tools = list(tools_between(call.previous, call))
        call.arrivals = [*_added_start(call, before, request), *self._new(call, messages, tools)]

    def link_definitions(self, call: Call, messages: list[dict[str, Any]]) -> None:
        """Add to a transcript's call the instructions and the tools that its messages note.

        An agent may note them late. So the first of each is taken to have been there all along.
        """
        previous = call.previous
        before = self._requests.get(previous.span.id, self._empty) if previous else self._empty
        request = before
        for message in messages:
            if message.get("name") == "tools":
                request = replace(request, tools=self._tools(message.get("content")))
            elif message.get("name") == "systemPrompt":
                request = replace(
                    request, instructions=plain_text(self._resolve(message.get("content")))
                )
        self._requests[call.span.id] = request
        if not previous:
            self._first_messages[call.conversation] = call, call.arrivals
            call.arrivals = []
        if request is before:
            return
        if before.tools and before.instructions:
            call.changed = _changed_start(before, request)
            call.arrivals[:0] = _added_start(call, before, request)
        elif request.tools and request.instructions and call.conversation in self._first_messages:
            first, arrivals = self._first_messages[call.conversation]
            for arrival in arrivals:
                arrival.item.kind = "start"
            first.arrivals = [*_added_start(first, self._empty, request), *arrivals]

    def _read(self, span: Span) -> _Request:
        chat = self._chats.read(span.data["input"])
        return _Request(chat.history, chat.instructions, self._tools(span.data.get("tools")))

    def _tools(self, stored: Any) -> dict[str, str]:
        key = msgspec.json.encode(stored).decode()
        if key not in self._tool_lists:
            tools = self._resolve(stored)
            self._tool_lists[key] = dict(_definitions(tools if type(tools) is list else []))
        return self._tool_lists[key]

    def _after_rewrite(self, call: Call, request: _Request, latest: Call) -> list[History]:
        """Note where the program changed the earlier messages, and return the new ones."""
        old = list(self._requests[latest.span.id].history.newest_first())
        now = list(request.history.newest_first())
        same = len({*map(id, old)} & {*map(id, now)})
        call.changed = f"message {same + 1}"
        old_keys = {history.key for history in old}
        return [history for history in now if history.key not in old_keys]

    def _new(self, call: Call, messages: list[Message], tools: list[Span]) -> Iterator[Arrival]:
        """Yield the items of the messages that a call added. `tools` ran since the last call."""
        assert call.previous
        names: dict[str, str] = {}
        replies = 0
        for message in messages:
            if message.role == "assistant":
                replies += self._size(message)
                names |= {part.id: part.name for part in message.parts if part.form == "call"}
                continue
            others = [part.value for part in message.parts if part.form != "result"]
            for part in message.parts:
                if part.form == "result":
                    item = self._result(call, part.name or names.get(part.id, "tool"), part, tools)
                    yield Arrival(item, size_of(part.value, self._resolve) or 0)
            if others:
                yield Arrival(prompt_item(call.span, others), size_of(others, self._resolve))
        call.previous.reply_size = replies

    def _result(self, call: Call, name: str, part: Part, tools: list[Span]) -> Item:
        """Return a result's item, and take the span that produced it, if any, out of `tools`."""
        with_id = [tool for tool in tools if part.id and tool.call == part.id]
        if tool := next(iter(with_id or [tool for tool in tools if tool.name == name]), None):
            tools.remove(tool)
            return result_item(tool, self._root)
        return Item(call.span.id, "result", name, tool=name)

    def _size(self, message: Message) -> int:
        return size_of([part.value for part in message.parts], self._resolve) or 0


def _definitions(tools: list[Any]) -> Iterator[tuple[str, str]]:
    """Yield the name and the definition of each tool, in any API's form."""
    for tool in tools:
        if type(tool) is not dict:
            continue
        if type(group := tool.get("functionDeclarations") or tool.get("tools")) is list:
            yield from _definitions(group)
            continue
        inner = tool.get("function") or tool.get("toolSpec") or tool.get("schema")
        definition = inner if type(inner) is dict and "name" in inner else tool
        yield text_of(definition.get("name") or tool.get("type") or "tool"), plain_text(definition)


def _added_start(call: Call, before: _Request, request: _Request) -> Iterator[Arrival]:
    """Yield the tools and the instructions that are new, in the order that providers cache them."""
    for name, text in request.tools.items():
        if name not in before.tools:
            yield Arrival(
                Item(call.span.id, "start", f"definition of {name}", tool=name), len(text)
            )
    if (more := len(request.instructions) - len(before.instructions)) > 0:
        yield Arrival(Item(call.span.id, "start", "instructions"), more)


def _changed_start(before: _Request, request: _Request) -> str | None:
    """Name the first part of the tools or the instructions that differs between two requests."""
    for old, new in zip_longest(before.tools.items(), request.tools.items()):
        if old != new:
            if new and new[0] not in before.tools:
                return f"tool {new[0]} was added"
            if old[0] not in request.tools:
                return f"tool {old[0]} was removed"
            return f"tool {old[0]}" if old[0] == new[0] else "the order of the tools"
    if before.instructions == request.instructions:
        return None
    pairs = enumerate(zip_longest(before.instructions, request.instructions))
    at = next(index for index, (old, new) in pairs if old != new)
    excerpt = request.instructions[max(0, at - _EXCERPT_LENGTH) : at + _EXCERPT_LENGTH]
    return f'the instructions, at "{one_line(excerpt)}"'
