"""Naming a session after its first prompt."""

import re
from collections.abc import Iterator

_LEADING_ELEMENTS = re.compile(r"\A(?:\s*<([\w-]+)(?: [^<>]*)?>.*?</\1>)+", re.DOTALL)
_TAG = re.compile(r"</?[\w-]+(?: [^<>]*)?>")
_ID = re.compile(r"<\w+_id>[^<]*")
_EDITOR_REQUEST = "## My request for Codex:"
_PLAN_PREAMBLE = re.compile(
    r"(?i)(?:please )?implement (?:the following|this) plan\W*$|A previous agent produced the plan"
)
_LINE = re.compile(r"\S[^\n]*")
_MARKUP = re.compile(r"(?:#{1,6}|[>❯•])\s+")
_SAYS_NOTHING = re.compile(r"(?i)```.*|\W*|(?:implementation )?plan:?|context|summary|overview")
_LONGEST_LEAD_IN = 60


def session_title(prompt: str) -> str:
    """Return the line of a prompt that best says what it asks for.

    That is the first, apart from what an editor or a plan mode puts before every request, and the
    tags around a message from another agent. A short line that ends in a colon is joined to the
    next. No line is cut, since half a secret could not be masked.
    """
    request = _LEADING_ELEMENTS.sub("", prompt.rpartition(_EDITOR_REQUEST)[2])
    lines = _lines_with_meaning(request if request.strip() else _TAG.sub("", _ID.sub("", prompt)))
    title = next(lines, "")
    if _PLAN_PREAMBLE.match(title):
        return next(lines, title)
    if title.endswith(":") and len(title) <= _LONGEST_LEAD_IN:
        return f"{title} {next(lines, '')}".rstrip()
    return title or prompt.strip().partition("\n")[0].rstrip()


def _lines_with_meaning(text: str) -> Iterator[str]:
    for match in _LINE.finditer(text):
        markup = _MARKUP.match(line := match[0].rstrip())
        if not _SAYS_NOTHING.fullmatch(line := line[markup.end() :] if markup else line):
            yield line
