"""Reading model calls' whole requests, so that the messages that they share are read once."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from afterlog.model.lists import LinkedList, SharedList
from afterlog.model.messages import Message, as_messages, read_message
from afterlog.model.values import text_of


class History:
    """A list of messages without its instructions: its last `message`, and the list `before` it.

    Equal lists are one object.
    """

    def __init__(self, before: "History | None" = None, message: Message | None = None) -> None:
        self.before, self.message = before, message
        self.length: int = before.length + 1 if before else 0
        self.key = hash(message_text(message)) if message else 0
        self.next: dict[int, History] = {}

    def extended(self, message: Message) -> "History":
        longer = History(self, message)
        return self.next.setdefault(longer.key, longer)

    def newest_first(self) -> Iterator["History"]:
        history = self
        while history.before:
            yield history
            history = history.before


class Chat(NamedTuple):
    """A request's messages. `instructions` is the text of the system messages that lead them."""

    history: History
    instructions: str = ""


class Chats:
    """Reads the requests of one run.

    Args:
        resolve_history: Loads a stored value, and may return its messages as a `SharedList`.
    """

    def __init__(self, resolve_history: Callable[[Any], Any]) -> None:
        self._resolve_history = resolve_history
        self._empty = Chat(History())

    def read(self, stored_input: Any) -> Chat:
        """Return the chat in a model call's `input`."""
        stored = self._resolve_history(stored_input)
        if isinstance(stored, SharedList):

            def add_stored(chat: Chat, items: LinkedList) -> Chat:
                return _with_message(chat, stored.resolve(items.last))

            return stored.items.fold(add_stored, self._empty, self)
        chat = self._empty
        for message in as_messages(_in_full(stored), "user"):
            chat = _with_message(chat, message)
        return chat


def message_text(message: Message) -> str:
    """Return what a message says, without the markers for the cache that move between calls."""
    return "\n".join(f"{part.id}{part.name}{plain_text(part.value)}" for part in message.parts)


def plain_text(value: Any) -> str:
    """Return any value of a request as text, without the markers for the cache."""
    if type(value) is list:
        return message_text(read_message(value))
    if type(value) is dict:
        value = {key: item for key, item in value.items() if key != "cache_control"}
    return text_of(value)


def _in_full(value: Any) -> Any:
    """Resolve the shared lists inside a value. The parts of two messages can start alike too."""
    if type(value) is dict:
        return {key: _in_full(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_in_full, value))
    return value.resolve(value.ref) if type(value) is SharedList else value


def _with_message(chat: Chat, stored: Any) -> Chat:
    message = read_message(stored)
    if message.role == "system" and not chat.history.length:
        return Chat(chat.history, chat.instructions + message_text(message))
    return Chat(chat.history.extended(message), chat.instructions)
