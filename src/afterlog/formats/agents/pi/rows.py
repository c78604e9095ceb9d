"""The rows of a pi session, in all three versions of its format."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from afterlog.formats.agents.pi import AGENT
from afterlog.formats.source import first_rows, parse_time
from afterlog.formats.transcript.git import line_counts
from afterlog.formats.transcript.results import INTERRUPTED, ToolResult
from afterlog.model.error_lines import failure_reason
from afterlog.model.records import Count, Usage

_QUESTIONS = ("ask_user", "ask_user_question", "question", "questionnaire")  # from extensions
_SKILL = re.compile(r'\A<skill name="([^"]*)".*?</skill>\s*', re.DOTALL)
_EXIT_CODE = re.compile(r"\s*Command exited with code (-?\d{1,9})\s*")


class Cost(Struct, gc=False):
    """What pi says that a call cost, in US dollars. It is 0 for a model with no price."""

    total: float | None = None


class Tokens(Struct, rename="camel", gc=False):
    """`input` is uncached, and `output` includes reasoning."""

    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write_1h: Count | None = field(default=None, name="cacheWrite1h")
    cost: Cost | None = None

    def usage(self, *, partial: bool = False) -> Usage | None:
        """Return the counts, or None if all are 0, which is how pi writes that none came."""
        counts = self.input, self.output, self.cache_read, self.cache_write
        return Usage(*counts, self.cache_write_1h or None, partial=partial) if any(counts) else None

    @property
    def cost_usd(self) -> float | None:
        """The stated cost, if pi knew a price."""
        return (self.cost and self.cost.total) or None


class Message(Struct, rename="camel", gc=False):
    """A message of any role. `timestamp`, in milliseconds, is for a reply when it was asked for."""

    role: str
    content: str | list[dict[str, Any]] | None = None
    timestamp: float | None = None
    sections: dict[str, str | None] | None = None
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    usage: Tokens | None = None
    stop_reason: str | None = None
    error_message: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    is_error: bool | None = None
    details: Any = None
    duration_ms: float | None = None
    command: str | None = None
    output: str | None = None
    exclude_from_context: bool | None = None

    def blocks(self, type: str) -> list[dict[str, Any]]:
        """Return the blocks of the content that have this type."""
        content = self.content or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return [block for block in blocks if block.get("type") == type]

    @property
    def text(self) -> str:
        """The text blocks of the content, joined."""
        return "\n".join(str(block.get("text") or "") for block in self.blocks("text"))

    @property
    def prompt(self) -> str:
        """What the user typed. pi replaces `/skill:NAME` with the skill's whole text."""
        return _SKILL.sub(r"/skill:\1 ", self.text).rstrip()

    @property
    def text_or_blocks(self) -> Any:
        """The content as text, unless it has images."""
        return self.content if self.blocks("image") else self.text

    def tool_result(self) -> ToolResult:
        """Return how a tool call ended. A shell's status is the last line of its output."""
        result, text = ToolResult(self.text_or_blocks, ms=self.duration_ms), self.text
        output, _, last_line = text.rstrip().rpartition("\n")
        is_shell = self.tool_name in AGENT.tools["shell"]
        if not self.is_error:
            result.exit_code = 0 if is_shell else None
            result.waited_for = "answer" if self.tool_name in _QUESTIONS else None
            if type(self.details) is dict and type(diff := self.details.get("diff")) is str:
                result.facts = {**line_counts(diff.splitlines())}
        elif last_line in ("Command aborted", "Operation aborted"):
            result.status, result.error = "cancelled", INTERRUPTED
        elif is_shell and (code := _EXIT_CODE.fullmatch(last_line)):
            result.status, result.exit_code = "error", int(code[1])
            result.error = failure_reason(output, result.exit_code)
        else:
            timed_out = last_line.startswith("Command timed out")
            result.status, result.error = "error", last_line if timed_out else failure_reason(text)
        return result


class Row(Struct, rename="camel", gc=False):
    """One line of a session, of any type."""

    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    parent_session: str | None = None
    branched_from: str | None = None
    message: Message | None = None
    provider: str | None = None
    model: str | None = None
    kind: str | None = None
    usage: Tokens | None = None
    summary: str | None = None
    tokens_before: int | None = None
    from_hook: bool | None = None
    content: Any = None
    name: str | None = None


def read_header(path: Path) -> Row | None:
    """Return the row that begins a session, or None if the file is not one."""
    row = next(first_rows(path, Row), None)
    is_header = row and row.type == "session" and row.id and row.cwd and parse_time(row.timestamp)
    return row if is_header else None


def has_original(path: Path, header: Row) -> bool:
    """Return whether this session is a fork of one that is still on disk."""
    if not (original := header.parent_session or header.branched_from):
        return False
    sibling = path.parent / original.replace("\\", "/").rpartition("/")[2]
    return os.path.isfile(original) or os.path.isfile(sibling)
