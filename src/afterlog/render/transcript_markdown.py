"""Renders a conversation as Markdown.

Prompts and replies are block quotes, so their own Markdown works and nothing that they leave open,
such as a code fence, reaches past them. One with HTML or an image is code, as is all other recorded
text.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import escape_controls
from afterlog.render.transcript import diff_lines, label, mark, remark, request_text, summary

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

    from afterlog.analysis.conversation import TranscriptMessage
    from afterlog.operations.reading.transcript import Transcript

_BACKTICKS = re.compile("`+")
_MAYBE_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[|\]:")


def markdown_lines(transcript: "Transcript") -> Iterator[str]:
    """Yield the lines of a conversation as Markdown, with no control characters."""
    return map(escape_controls, _document(transcript))


def _document(transcript: "Transcript") -> Iterator[str]:
    run = transcript.run
    yield from (f"# {_code(run.name)}", "", _code(f"{short_id(run.id)} · {summary(transcript)}"))
    in_list = False
    for message in transcript.messages:
        is_item = message.kind in ("tool", "agent", "notice")
        margin = "  " * message.depth
        if not (is_item and in_list):
            yield ""
        for line in _message(message, transcript.is_whole):
            yield margin + line if line else ""
        in_list = is_item
    if transcript.resume:
        yield from ("", "Resume:", "", *_fenced(transcript.resume, "sh"))


def _message(message: "TranscriptMessage", whole: bool) -> Iterator[str]:
    if message.kind == "prompt":
        when = units.local_time(message.start_us, "%Y-%m-%d %H:%M")
        yield from (f"## Turn {message.turn} ({when})", "", "**User**", "", *_quoted(message.text))
    elif message.kind == "reply":
        yield from ("**Assistant**", "", *_quoted(message.text))
    elif message.kind == "notice":
        limit = len(message.text) if whole else 300
        yield f"- {mark(message) or 'Note:'} {_code(message.text, limit)}"
    elif message.kind in ("tool", "agent"):
        lead = [mark(message), "Sub-agent" if message.kind == "agent" else "", _code(message.text)]
        after = [remark(message), _code(message.error) if message.error else ""]
        yield "- " + " ".join(filter(None, [*lead, *after]))
        yield from (f"  {line}" for line in _details(message, whole))
    else:
        yield from (_code(label(message)), "", *_fenced(message.text))


def _details(call: "TranscriptMessage", whole: bool) -> Iterator[str]:
    for edit in call.edits:
        if edit.diff:
            lines, left_out = diff_lines(edit, whole)
            yield from _fenced("\n".join([f"+++ {edit.path}", *lines, left_out]), "diff")
    if whole:
        for text in filter(None, (request_text(call), call.result)):
            yield from _fenced(text)
    elif call.kind == "agent" and call.result:
        yield f"→ {_code(call.result)}"


def _quoted(text: str) -> list[str]:
    """Return text as a block quote or, if a reader would run or fetch some of it, as code."""
    quoted = [
        f"> {line}" if line else ">" for line in _lines(escape_controls(text.replace("\r\n", "\n")))
    ]
    return _fenced(text, "text") if _MAYBE_ACTIVE.search(text) and _is_active(quoted) else quoted


def _is_active(lines: list[str]) -> bool:
    """Return whether Markdown has HTML, an image, or a definition that other text could use."""
    found: dict[str, object] = {}
    tokens = _parser().parse("\n".join(lines), found)
    types = {part.type for token in tokens for part in (token, *(token.children or ()))}
    return bool(found.get("references") or types & {"html_block", "html_inline", "image"})


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # most conversations never need it

    return MarkdownIt().enable("table")


def _fenced(text: str, language: str = "") -> list[str]:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return [fence + language, *_lines(text), fence]


def _code(text: str, limit: int = 200) -> str:
    """Return text as inline code, on one line."""
    text = one_line(text, limit) or " "
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if len(ticks) > 1 else f"`{text}`"


def _longest_backticks(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0)


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")
