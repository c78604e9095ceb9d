"""The rows of a Codex rollout, and the tool calls in them."""

import re
import shlex
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from afterlog.formats.agents.codex.results import duration_ms, parse_object, simplify_content
from afterlog.formats.transcript.spans import non_empty
from afterlog.model.error_lines import failure_reason
from afterlog.model.records import MAX_COUNT, Count, Usage

_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_SHELL_FLAGS = (["-lc"], ["-c"], ["-Command"])
_WINDOW_FIELDS = ("used_percent", "window_minutes", "resets_at")


class Tokens(Struct, omit_defaults=True, gc=False):
    """Token counts. `input_tokens` includes those read from the cache or written to it."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0

    @property
    def total(self) -> int:
        """All the tokens, added up here if the rollout gives no total."""
        return self.total_tokens or self.input_tokens + self.output_tokens

    def since(self, earlier: "Tokens") -> "Tokens":
        """Return the growth of each count since an earlier running total."""
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return Tokens(*(max(0, now - then) for now, then in pairs))

    def usage(self) -> Usage:
        """Return the counts with cached tokens taken out of the input."""
        read, written = self.cached_input_tokens, self.cache_write_input_tokens
        return Usage(max(0, self.input_tokens - read - written), self.output_tokens, read, written)


class Counters(Struct, gc=False):
    """The `info` of a `token_count` event: the running total, and the last call's usage."""

    total_token_usage: Tokens | None = None
    last_token_usage: Tokens | None = None


class ThreadSettings(Struct, gc=False):
    """The part of a thread's settings that affects its price."""

    service_tier: str | None = None


class Item(Struct, gc=False):
    """A row's payload, whatever its type."""

    type: str | None = None
    id: str | None = None
    timestamp: str | None = None
    # The header.
    session_id: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    subagent_history_start_ordinal: int | None = None
    source: Any = None
    agent_nickname: str | None = None
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    git: dict[str, Any] | None = None
    instructions: Any = None
    base_instructions: Any = None
    # Turns and events.
    turn_id: str | None = None
    model: str | None = None
    thread_settings: ThreadSettings | None = None
    message: Any = None
    reason: str | None = None
    error: Any = None
    codex_error_info: Any = None
    num_turns: int | None = None
    item: dict[str, Any] | None = None
    thread_name: str | None = None
    new_thread_id: str | None = None
    agent_thread_id: str | None = None
    event_id: str | None = None
    kind: Any = None
    info: Counters | None = None
    rate_limits: Any = None
    usage: Tokens | None = None
    response_id: str | None = None
    # What the model was told and what it said.
    role: str | None = None
    phase: str | None = None
    content: Any = None
    summary: Any = None
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    tools: Any = None
    result: Any = None
    exit_code: int | None = None
    aggregated_output: Any = None
    success: bool | None = None

    @property
    def parent_thread(self) -> str | None:
        """The ID of the thread that started this one, if it is a sub-agent."""
        with suppress(TypeError, KeyError):
            return str(self.source["subagent"]["thread_spawn"]["parent_thread_id"])
        return self.parent_thread_id

    @property
    def subagent_name(self) -> str | None:
        """A sub-agent's nickname, or what Codex started it for, such as `review`."""
        match self.source:
            case {"subagent": str(purpose) | {"other": str(purpose)}}:
                return self.agent_nickname or purpose
        return self.agent_nickname


class Row(Item, gc=False):
    """One line of a rollout.

    In the first generation it has no `payload`, and is itself the item.
    """

    payload: Item | None = None
    ordinal: int | None = None
    record_type: str | None = None


def limit_windows(rate_limits: Any) -> list[dict[str, Any]]:
    """Return how much of the plan's limit is used in each of its windows of time."""
    windows = map(rate_limits.get, ("primary", "secondary")) if type(rate_limits) is dict else ()
    return [
        {key: window[key] for key in _WINDOW_FIELDS if _is_amount(window.get(key))}
        for window in windows
        if type(window) is dict and _is_amount(window.get("used_percent"))
    ]


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= MAX_COUNT


def tool_arguments(item: Item) -> dict[str, Any]:
    """Return a call's arguments as an object, with any command as one line of shell."""
    value = item.arguments or item.input or item.action or {}
    if type(item.arguments) is str:
        value = parse_object(item.arguments) or value
    if type(value) is not dict:
        value = {"input": value}
    argv = value.get("command")
    if type(argv) is list and all(type(argument) is str for argument in argv):
        is_script = len(argv) == 3 and argv[1:2] in _SHELL_FLAGS
        value = value | {"command": argv[2] if is_script else shlex.join(argv), "argv": argv}
    if item.name == "apply_patch" and (files := _PATCHED_FILE.findall(str(value.get("input")))):
        value = {"path": " ".join(files), **value}
    return value


def reports_failure(event: Item) -> bool:
    """Return whether the event at a call's end says that it failed. For MCP, nothing else does."""
    result = event.result if type(event.result) is dict else {}
    refused = "Err" in result or result.get("Ok", {}).get("isError")
    return bool(event.exit_code or event.success is False or refused)


def tool_name(namespace: str | None, name: str) -> str:
    """Return a tool's name, after that of its MCP server: two servers may use the same name."""
    if namespace and namespace.startswith("mcp__") and not name.startswith(namespace):
        return f"{namespace.rstrip('_')}__{name.lstrip('_')}"
    return name


def script_step(item: dict[str, Any]) -> dict[str, Any] | None:
    """Return the span fields for a step of a script, or None if the item is not one.

    In code mode the model's one tool call is a script, which calls the other tools.
    """
    code = None
    match item.get("type"):
        case "CommandExecution":
            name, code, output = "command", item.get("exit_code"), item.get("aggregated_output")
            command = tool_arguments(Item(action={"command": item.get("command")}))["command"]
            data = {"command": command, "exit_code": code}
        case "FileChange":
            name, output = "apply_patch", item.get("stderr") or item.get("stdout")
            changes = item.get("changes") or {}
            data = {"input": {"path": " ".join(changes), "changes": changes}}
        case "McpToolCall":
            name = tool_name(f"mcp__{item.get('server')}", str(item.get("tool")))
            failure, result = item.get("error") or {}, item.get("result") or {}
            output = failure.get("message") or simplify_content(result.get("content"))
            data = {"input": item.get("arguments")}
        case _:
            return None
    ms = duration_ms(item.get("duration"))
    step = {"name": name, "ms": ms, "data": non_empty(**data, output=output)}
    if item.get("status") == "declined":
        return step | {"status": "cancelled", "error": "denied"}
    if code or item.get("status") == "failed":
        return step | {"status": "error", "error": failure_reason(str(output or ""), code)}
    return step
