"""The result of a tool call, and the one line that says why it failed."""

import re
from typing import Any

from msgspec import Struct

from afterlog.model.records import Outcome

DENIED = "denied by the person"
INTERRUPTED = "interrupted by the person"
_LINE = re.compile(r"\S[^\n]*")


class ToolResult(Struct):
    """How a tool call ended.

    Attributes:
        output: What the model was given.
        waited_for: What the user was asked for, if the whole call was spent waiting for them.
        whole: The full output, if the model was given only a preview.
        facts: Extra data for the call's span.
    """

    output: Any
    status: Outcome = "ok"
    error: str | None = None
    exit_code: int | None = None
    ms: float | None = None
    waited_for: str | None = None
    whole: str | None = None
    facts: dict[str, Any] = {}


def first_line(text: str) -> str:
    """Return the first line that is not blank, in full: half a secret could not be masked."""
    line = _LINE.search(text)
    return line[0].rstrip() if line else ""
