"""A request in the form in which it is compared: its conversation, less what differs by chance."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple

from afterlog.analysis.calls import sorted_json
from afterlog.analysis.chance import text_without_chance, with_chance_values, without_chance
from afterlog.analysis.conversation.messages import split_injected
from afterlog.analysis.media import hash_binary
from afterlog.analysis.tool_steps.results import read_result
from afterlog.model.messages import Part, as_messages, read_message
from afterlog.replaying.dates import Today
from afterlog.replaying.folders import Move
from afterlog.storage.masking.masker import Masker

Kind = Literal["system prompt", "tool list", "parameters", "prompt", "reply", "tool call", "result"]

MASKED = re.compile(r"\[masked: [^\]\n]*\]")

_CONTEXT_PARAMETERS = ("previous_response_id", "conversation", "prompt", "cachedContent")
"""These name messages that the server holds."""
_IGNORED_PARAMETERS = ("model", "stream")
_CACHE_MARKS = ("cache_control", "cachePoint")
_WORD = re.compile(r"\w+")


class Entry:
    """One piece of a request. Equal pieces are one object.

    Attributes:
        exact: Its text, with secrets masked and the working folder as `.`.
        text: The same without random ids, times and today's date.
        call_id: What ties a tool call and its result together.
        error: Why the tool failed, if this is the result of one that did.
    """

    def __init__(self, kind: Kind, exact: str, text: str, call_id: str, error: str | None) -> None:
        self.kind, self.exact, self.text = kind, exact, text
        self.call_id, self.error = call_id, error

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self.text))

    def matches(self, other: "Entry") -> bool:
        """Whether this recorded entry says what another does. A masked value matches any word."""
        if self.kind != other.kind or self.text == other.text:
            return self.kind == other.kind
        return bool(self._pattern and self._pattern.fullmatch(other.text))

    @cached_property
    def _pattern(self) -> re.Pattern[str] | None:
        pieces = MASKED.split(self.text)
        secret = rf"(?:{MASKED.pattern}|\S+)"
        return re.compile(secret.join(map(re.escape, pieces))) if len(pieces) > 1 else None


class Conversation(NamedTuple):
    """A request.

    Attributes:
        turns: What the user and the model have said, and the tools' results, in order.
        setup: The system prompt and what an agent injects, the tools, and the parameters.
    """

    api: str
    model: str
    turns: list[Entry]
    setup: list[Entry]

    def lookup_keys(self) -> tuple[object, ...]:
        """Return keys to look it up by: exactly, less chance, and less its setup and results."""
        entries = (*self.turns, *self.setup)
        steps = tuple(turn.kind if turn.kind == "result" else turn.text for turn in self.turns)
        return entries, ("all", *(entry.text for entry in entries)), steps


class ConversationReader:
    """Reads requests, recorded or new. A message that calls repeat is read once.

    Args:
        old_ids: The recorded id for each new one that was put into a reply. It may grow.
    """

    def __init__(
        self, move: Move, today: Today, masker: Masker, old_ids: Mapping[str, str]
    ) -> None:
        self._move, self._today, self._masker, self._old_ids = move, today, masker, old_ids
        self._entries: dict[tuple[object, ...], Entry] = {}
        self._messages: dict[bytes, list[Entry]] = {}
        self._tools: dict[bytes, list[Entry]] = {}

    def read(self, fields: Mapping[str, Any]) -> Conversation:
        """Return the conversation in a model span's data, or in `ModelRequest.fields`."""
        parameters = dict(fields.get("parameters") or {})
        entries = [
            self.entry("prompt", {key: parameters.pop(key)}, is_exact=True)
            for key in _CONTEXT_PARAMETERS
            if key in parameters
        ]
        for message in as_messages(fields.get("input"), "user"):
            if (key := sorted_json(message)) not in self._messages:
                self._messages[key] = list(self._read_message(self._masker.value(message)))
            entries += self._messages[key]
        setup = [entry for entry in entries if entry.kind == "system prompt"]
        setup += self._read_tools(fields.get("tools") or [])
        setup += [
            self.entry("parameters", self._masker.value({key: value}))
            for key, value in sorted(parameters.items())
            if key not in _IGNORED_PARAMETERS
        ]
        turns = self._tidied([entry for entry in entries if entry.kind != "system prompt"])
        model = parameters.get("model") or ""
        return Conversation(str(fields.get("api")), str(model), turns, setup)

    def entry(
        self,
        kind: Kind,
        value: Any,
        *,
        name: str = "",
        call_id: str = "",
        error: str | None = None,
        is_exact: bool = False,
    ) -> Entry:
        """Return the entry for a masked value. `name` is a tool's."""
        exact = self._move.relative(_as_text(_without_cache_marks(hash_binary(value))))
        if kind in ("reply", "tool call"):
            exact = with_chance_values(exact, self._old_ids)
        if (key := (kind, name, exact, call_id, error)) not in self._entries:
            text = exact if is_exact else self._today.remove(_without_chance(exact))
            text = f"{name} {text}".strip()
            self._entries[key] = Entry(kind, exact, text, call_id, error)
        return self._entries[key]

    def _read_tools(self, tools: list[Any]) -> list[Entry]:
        if (key := sorted_json(tools)) not in self._tools:
            self._tools[key] = [self.entry("tool list", self._masker.value(t)) for t in tools]
        return self._tools[key]

    def _read_message(self, stored: Any) -> Iterator[Entry]:
        message = read_message(stored)
        if message.role == "system" and (tools := message.more.get("tools")):  # as Codex sends them
            yield self.entry("tool list", tools)
        for part in message.parts:
            if part.form == "call":
                yield self.entry("tool call", part.value or {}, name=part.name, call_id=part.id)
            elif part.form == "result":
                result = read_result(part, lambda value: value)
                yield self.entry("result", result.output, call_id=part.id, error=result.error)
            elif message.role == "assistant":
                if part.form == "text" and part.value:  # clients differ in what else they send back
                    yield self.entry("reply", part.value)
            elif _without_cache_marks(part.value):
                yield from self._read_prompt(part, is_system=message.role == "system")

    def _read_prompt(self, part: Part, *, is_system: bool) -> Iterator[Entry]:
        if is_system or type(part.value) is not str:
            yield self.entry("system prompt" if is_system else "prompt", part.value)
            return
        for kind, text, tag in split_injected(part.value):
            tagged = f"<{tag}>{text}</{tag}>" if tag else text
            yield self.entry("prompt" if kind == "prompt" else "system prompt", tagged)

    def _tidied(self, entries: list[Entry]) -> list[Entry]:
        """Undo what depends on timing: how a reply was cut up, and which tool finished first."""
        turns: list[Entry] = []
        places: dict[str, int] = {}
        for kind, group in groupby(entries, lambda entry: entry.kind):
            alike = list(group)
            if kind == "tool call":
                places |= {call.call_id: len(turns) + place for place, call in enumerate(alike)}
            elif kind == "result":
                alike.sort(key=lambda result: places.get(result.call_id, 0))
            elif kind == "reply" and len(alike) > 1:
                alike = [self.entry("reply", "".join(piece.exact for piece in alike))]
            turns += alike
        return turns


def _without_chance(text: str) -> str:
    """Return a text less what differs by chance. In JSON, a key may be a random id too."""
    value = without_chance(text)
    return value if type(value) is str else text_without_chance(_as_text(value))


def _as_text(value: Any) -> str:
    return value if type(value) is str else sorted_json(value).decode()


def _without_cache_marks(value: Any) -> Any:
    """Return a value without the marks for a prompt cache, which agents move from call to call."""
    if type(value) is dict:
        return {k: _without_cache_marks(v) for k, v in value.items() if k not in _CACHE_MARKS}
    return list(map(_without_cache_marks, value)) if type(value) is list else value
