"""The rows of a Claude Code transcript, and the values in them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from afterlog.formats.anthropic import Tokens
from afterlog.formats.source import Source, instant
from afterlog.model.records import Count

SPOKEN = frozenset({"user", "assistant", "system", "attachment"})
BOOKKEEPING = frozenset(
    {"summary", "last-prompt", "permission-mode", "mode", "file-history-snapshot", "progress"}
    | {"worktree-state", "atis-latch", "agent-name", "agent-color", "agent-setting", "tag"}
    | {"pr-link", "ai-title", "custom-title", "queue-operation", "call-started", "tools-used"}
    | {"api-request", "api-request-route", "api-request-shape", "api-request-blob", "cost-state"}
    | {"file-history-delta", "bridge-session", "frame-link", "relocated", "fork-context-ref"}
)


class Message(Struct, gc=False):
    content: str | list[dict[str, Any]] = ""
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Tokens | None = None

    @property
    def blocks(self) -> list[dict[str, Any]]:
        content = self.content
        return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Launched(Struct, rename="camel", gc=False):
    """The few parts of `toolUseResult` that the result itself does not repeat."""

    status: Any = None
    agent_id: Any = None
    background_task_id: Any = None


class Compaction(Struct, rename="camel", gc=False):
    trigger: str | None = None
    pre_tokens: int | None = None
    post_tokens: int | None = None
    duration_ms: Count | None = None


class Origin(Struct, gc=False):
    kind: str | None = None


class Row(Struct, rename="camel", gc=False):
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
    tool_use_result: Launched | str | list[Any] | float | bool | None = None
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

    @property
    def subagent(self) -> str | None:
        return self.agent_id if self.is_sidechain else None

    @property
    def sender(self) -> str | None:
        """Where a user row comes from, such as `human`, `channel` or another session, `peer`."""
        return self.origin.kind if isinstance(self.origin, Origin) else self.origin


def context_of(attachment: dict[str, Any], rendered: Any) -> Any:
    """Injected context as the text that the model saw, where that is known."""
    with suppress(TypeError, KeyError):
        return "\n\n".join(part["content"] for part in rendered) or attachment
    if "skillCount" in attachment:
        return attachment.get("content")
    lines = attachment.get("addedLines") or attachment.get("addedBlocks")
    if lines and not any(value for key, value in attachment.items() if key.startswith("removed")):
        return "\n".join(map(str, lines))
    return attachment


def tagged(tag: str, text: str) -> str | None:
    _, opened, rest = text.partition(f"<{tag}>")
    return rest.partition(f"</{tag}>")[0].strip() if opened else None


def api_error(error: Any) -> str:
    """The status and the message, and none of the response's headers."""
    status = error.get("status") if type(error) is dict else None
    message = error if type(error) is str else None
    while type(error) is dict:
        message = error.get("message") or error.get("code") or message
        error = error.get("error") or error.get("cause")
    return ": ".join(str(part) for part in (status, message) if part) or "the request failed"


def first_conversation_row(path: Path) -> Row | None:
    """The first row that says whose file this is, and when and where it began."""
    with suppress(FileNotFoundError):
        for row in Source(path).rows(Row):
            if row.type in SPOKEN and row.session_id and instant(row.timestamp):
                return row
    return None
