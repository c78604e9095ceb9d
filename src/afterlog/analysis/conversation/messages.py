"""The messages of a transcript, and making them from spans and from text."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal

from afterlog.analysis.edits import Edit
from afterlog.model.json_output import JsonStruct
from afterlog.model.messages import REPLY_KEYS, Part, as_messages, read_message, reply_messages
from afterlog.model.rows import Span
from afterlog.model.values import NOT_STORED, text_of

Resolve = Callable[[Any], Any]
Role = Literal["user", "assistant", "tool"]
Kind = Literal["prompt", "reply", "thinking", "tool", "agent", "notice", "injected"]

_ROLES: dict[Kind, Role] = {"prompt": "user", "reply": "assistant", "thinking": "assistant"}
_INJECTED_TAGS = (
    r"system[-_](?:reminder|instructions?)|ide_\w+|local-command-\w+|bash-std\w+|[\w-]*hook[\w-]*"
    r"|(?:task|subagent)[-_]notification|teammate-message|environment_context|user_instructions"
    r"|user_action|turn_aborted|skill|session_context|current_datetime|codex_delegation"
    r"|scheduled-task|\w+-monitor-event"
)
_INJECTED_START = re.compile(rf"(?:^|(?<=>))[ \t]*<({_INJECTED_TAGS})(?: [^<>\n]*)?>", re.MULTILINE)
_INJECTED_OPENINGS = ("# AGENTS.md instructions for ", "Base directory for this skill: ")
_EDITOR_OPENINGS = ("# Files mentioned by the user:", "# Context from my IDE setup:")
_EDITOR_END = "## My request for Codex:\n"
_IMAGE_HINTS = ("image", "inlineData", "inline_data")


class TranscriptMessage(JsonStruct, kw_only=True):
    """One entry of a conversation.

    `role` is `user` only for the person's own words, and `tool` for all that is not theirs or the
    model's. `kind` says more: a `prompt`, a `reply`, `thinking`, a `tool` call, a sub-`agent`, a
    `notice` such as an error or a compaction, or text that the agent `injected`.

    A tool call's `text` is its name and main argument. `arguments` and `result` are cut short, if
    `is_cut`. A sub-agent has its `task`, and its answer as `result`. Its own messages follow it,
    with a greater `depth` and its span as their `parent`.
    """

    json_keys = (
        *("role", "text", "span", "kind", "turn", "start_us", "duration_ms", "depth", "parent"),
        *("name", "status", "check", "error", "arguments", "result", "is_cut", "edits"),
        *("task", "tool_calls", "cost_usd"),
    )

    kind: Kind
    text: str
    span: str
    start_us: int
    turn: int = 0
    duration_ms: float | None = None
    depth: int = 0
    parent: str | None = None
    name: str | None = None
    status: str | None = None
    check: str | None = None
    error: str | None = None
    arguments: str | None = None
    result: str | None = None
    is_cut: bool = False
    edits: list[Edit] = []
    task: str | None = None
    tool_calls: int | None = None
    cost_usd: float | None = None

    @property
    def role(self) -> Role:
        return _ROLES.get(self.kind, "tool")


def said(kind: Kind, text: str, span: Span, **fields: Any) -> TranscriptMessage:
    """Return a message that is dated at the start of its span."""
    return TranscriptMessage(kind=kind, text=text, span=span.id, start_us=span.start_us, **fields)


def from_user(text: str, span: Span) -> Iterator[TranscriptMessage]:
    """Yield what an agent injected into a user's message, and then the person's words, if any."""
    return (said(kind, piece, span, name=tag) for kind, piece, tag in split_injected(text))


def split_injected(text: str) -> Iterator[tuple[Kind, str, str | None]]:
    """Split a user's message into what was `injected`, with its tag, and the `prompt`."""
    if text.startswith(_INJECTED_OPENINGS):
        yield "injected", text, None
        return
    if text.lstrip().startswith(_EDITOR_OPENINGS) and _EDITOR_END in text:
        added, _, text = text.partition(_EDITOR_END)
        yield "injected", added.strip(), None
    words, position = [], 0
    unclosed: set[str] = set()
    while start := _INJECTED_START.search(text, position):
        end = -1 if start[1] in unclosed else text.find(f"</{start[1]}>", start.end())
        is_quoted = text.count("```", position, start.start()) % 2
        if end < 0 or is_quoted:
            unclosed.add(start[1])
            words.append(text[position : start.end()])
            position = start.end()
            continue
        words.append(text[position : start.start()])
        yield "injected", text[start.end() : end].strip(), start[1]
        position = end + len(f"</{start[1]}>")
    if own := "".join([*words, text[position:]]).strip("\n").rstrip():
        yield "prompt", own, None


def reply_parts(call: Span, resolve: Resolve) -> list[Part]:
    """Return the parts of a model call's reply: thinking, text and the calls of tools."""
    stored = reply_messages(
        {key: resolve(call.data[key]) for key in REPLY_KEYS if key in call.data}
    )
    return [part for message in stored for part in read_message(message, "assistant").parts]


def text_in(parts: list[Part], form: str = "text") -> str:
    """Join the parts of one form. Among text, an image or another block is noted in brackets."""
    forms = (form, "other") if form == "text" else (form,)
    texts = (_part_text(part) for part in parts if part.form in forms)
    return "\n\n".join(text for text in texts if text.strip())


def readable(value: Any) -> str:
    """Return a result, a prompt or any other stored value as text."""
    if value is None or value == NOT_STORED:
        return ""
    is_blocks = type(value) is list and value and all(type(item) is dict for item in value)
    if is_blocks and all("type" in item or "text" in item or "role" in item for item in value):
        messages = map(read_message, as_messages(value, "user"))
        if text := "\n\n".join(filter(None, (text_in(message.parts) for message in messages))):
            return text
    return text_of(value)


def _part_text(part: Part) -> str:
    if part.form != "other":
        return readable(part.value)
    label = str(part.value.get("type") or "")
    if any(hint in label or hint in part.value for hint in _IMAGE_HINTS):
        return "[image]"
    return "" if "thinking" in label else f"[{label}]" if label else text_of(part.value)
