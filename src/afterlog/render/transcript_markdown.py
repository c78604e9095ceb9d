"""Renders a conversation as Markdown.

Prompts and replies are block quotes, so their own Markdown works and nothing that they leave open,
such as a code fence, reaches past them. All other recorded text is code.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import escape_controls
from afterlog.render.transcript import diff_lines, label, mark, remark, request_text, summary

if TYPE_CHECKING:
    from afterlog.analysis.conversation import TranscriptMessage
    from afterlog.operations.reading.transcript import Transcript

_BACKTICKS = re.compile("`+")
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_CODE_OR_MARKUP = re.compile(r"\\.|(?<!`)`[^`]+`(?!`)|(<(?=[A-Za-z/!?])|!(?=\[))")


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


def _quoted(text: str) -> Iterator[str]:
    """Yield text as a block quote, in which HTML and images outside of code are only text."""
    fence = ""
    for line in _lines(text):
        if opening := _FENCE.match(line):
            closes = fence and opening[1].startswith(fence) and line.strip() == opening[1]
            fence = "" if closes else fence or opening[1]
        elif not fence:
            line = _CODE_OR_MARKUP.sub(lambda m: f"\\{m[1]}" if m[1] else m[0], line)
        yield f"> {line}".rstrip(" ") if not line else f"> {line}"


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
