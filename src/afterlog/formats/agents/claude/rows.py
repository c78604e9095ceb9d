"""The rows of a Claude Code transcript."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from afterlog.formats.agents.claude.stated import Dollars, ModelTotals
from afterlog.formats.source import Source, parse_time
from afterlog.formats.usage.anthropic import AnthropicUsage
from afterlog.model.records import Count

CONVERSATION_TYPES = frozenset({"user", "assistant", "system", "attachment"})
BOOKKEEPING_TYPES = frozenset(
    {"summary", "last-prompt", "permission-mode", "mode", "file-history-snapshot", "progress"}
    | {"worktree-state", "atis-latch", "agent-name", "agent-color", "agent-setting", "tag"}
    | {"pr-link", "ai-title", "custom-title", "queue-operation", "call-started", "tools-used"}
    | {"api-request", "api-request-route", "api-request-shape", "api-request-blob", "cost-state"}
    | {"file-history-delta", "bridge-session", "frame-link", "relocated", "fork-context-ref"}
)


class Message(Struct, gc=False):
    """The API message in a user or assistant row."""

    content: str | list[dict[str, Any]] = ""
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: AnthropicUsage | None = None

    @property
    def blocks(self) -> list[dict[str, Any]]:
        """The content as a list of blocks."""
        content = self.content
        return [{"type": "text", "text": content}] if isinstance(content, str) else content


class ToolUseResult(Struct, rename="camel", gc=False):
    """The few parts of `toolUseResult` that the `tool_result` block does not repeat."""

    status: Any = None
    agent_id: Any = None
    background_task_id: Any = None
    git_operation: Any = None
    structured_patch: Any = None


class Compaction(Struct, rename="camel", gc=False):
    """The `compactMetadata` of a compaction's row."""

    trigger: str | None = None
    pre_tokens: int | None = None
    post_tokens: int | None = None
    duration_ms: Count | None = None


class Origin(Struct, gc=False):
    """Where a user row came from."""

    kind: str | None = None


class Progress(Struct, rename="camel", gc=False):
    """The `data` of a progress row. A sub-agent's holds a copy of one of its own rows."""

    agent_id: str | None = None
    message: "Row | str | None" = None


class RequestShape(Struct, gc=False):
    """The instructions and the tools of the requests that follow."""

    system: Any = None
    tools: Any = None


class Row(Struct, rename="camel", gc=False):
    """One line of a transcript, of any type."""

    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    cwd: str | None = None
    version: str | None = None
    git_branch: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    origin: Origin | str | None = None
    message: Message | None = None
    tool_use_result: ToolUseResult | str | list[Any] | float | bool | None = None
    attachment: dict[str, Any] | None = None
    rendered: Any = None
    content: Any = None
    operation: str | None = None
    compact_metadata: Compaction | None = None
    error: Any = None
    retry_in_ms: float | None = None
    max_retries: int | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    data: Progress | str | list[Any] | None = None
    parent_call: str | None = field(default=None, name="parentToolUseID")
    shape: RequestShape | None = None
    pr_url: str | None = None
    pr_number: int | None = None
    pr_repository: str | None = None
    start_time: float | None = None
    total_cost: Dollars | None = field(default=None, name="totalCostUSD")
    model_usage: dict[str, ModelTotals] | None = None
    has_unknown_model_cost: bool | None = None

    @property
    def subagent(self) -> str | None:
        """The ID of the sub-agent that the row belongs to, if any."""
        return self.agent_id if self.is_sidechain else None

    @property
    def branch(self) -> str | None:
        """The git branch. Outside a repository, or on none, the row says `HEAD`."""
        return None if self.git_branch == "HEAD" else self.git_branch

    @property
    def sender(self) -> str | None:
        """Where a user row comes from, such as `human`, `channel` or another session, `peer`."""
        return self.origin.kind if isinstance(self.origin, Origin) else self.origin


def attachment_text(attachment: dict[str, Any], rendered: Any) -> Any:
    """Return an attachment as the text that the model saw if that is known, or else unchanged."""
    with suppress(TypeError, KeyError):
        return "\n\n".join(part["content"] for part in rendered) or attachment
    if "skillCount" in attachment:
        return attachment.get("content")
    lines = attachment.get("addedLines") or attachment.get("addedBlocks")
    if lines and not any(value for key, value in attachment.items() if key.startswith("removed")):
        return "\n".join(map(str, lines))
    return attachment


def tag_text(tag: str, text: str) -> str | None:
    """Return the text inside the first `<tag>` element, or None if there is none."""
    _, found_tag, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if found_tag else None


def api_error(error: Any) -> str:
    """Return the status and message of an API error, without the response's headers."""
    status = error.get("status") if type(error) is dict else None
    message = error if type(error) is str else None
    while type(error) is dict:
        message = error.get("message") or error.get("code") or message
        error = error.get("error") or error.get("cause")
    return ": ".join(str(part) for part in (status, message) if part) or "the request failed"


def first_conversation_row(path: Path) -> Row | None:
    """Return the first row that gives a file's session, start time and working folder."""
    with suppress(FileNotFoundError):
        for row in Source(path).rows(Row):
            if row.type in CONVERSATION_TYPES and row.session_id and parse_time(row.timestamp):
                return row
    return None
