"""Working out how a Claude Code tool call ended, for both its reader and its hooks."""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from afterlog.formats.transcript.git import GitEvent, commit, line_counts, pull_request
from afterlog.formats.transcript.results import DENIED, INTERRUPTED, ToolResult
from afterlog.model.error_lines import failure_reason
from afterlog.model.values import Binary

_EXIT_CODE = re.compile(r"Exit code (-?\d{1,9})\s*")
_SAVED_TO = re.compile(r"<persisted-output>\s*.*saved to: .*[/\\]([^/\\\r\n]+)")
# What Claude Code answers when its permission rules, or a hook, keep a call from running.
_NOT_ALLOWED = re.compile(
    "Claude requested permissions to|Permission (?:to use |for this action )"
    "|Tool permission request failed"
    r"|(?:Hook )?PreToolUse:\S+ (?:denied|hook (?:blocking )?error)"
    r"|.{0,500}?(?:\brequires? approval|was blocked(?:\. For security| by a deny rule))"
)
_QUESTION_TOOLS = frozenset({"AskUserQuestion", "ExitPlanMode"})
_HUNK_HEADER = "@@ -{oldStart},{oldLines} +{newStart},{newLines} @@"
_MAX_SAVED_BYTES = 64 * 1024 * 1024


def simplify_content(blocks: Any) -> Any:
    """Join blocks that are all text into one string. Otherwise keep them, with images as bytes."""
    if type(blocks) is not list:
        return blocks
    texts = [block.get("text") if type(block) is dict else None for block in blocks]
    if all(type(text) is str for text in texts):
        return "\n\n".join(filter(None, texts))
    for block in blocks:
        with suppress(TypeError, KeyError, ValueError):
            if block["source"]["type"] == "base64":
                block["source"]["data"] = Binary(binascii.a2b_base64(block["source"]["data"]))
    return blocks


def edit_facts(hunks: Any, arguments: Any) -> dict[str, Any]:
    """Return an edit's line counts, with its patch if the arguments do not show what changed.

    `hunks` is the result's `structuredPatch`.
    """
    with suppress(TypeError, KeyError):
        lines = [
            line
            for hunk in hunks
            for line in (_HUNK_HEADER.format_map(hunk), *map(str, hunk["lines"]))
        ]
        if lines:
            is_evident = "old_string" in arguments and not arguments.get("replace_all")
            return {**line_counts(lines), "patch": None if is_evident else "\n".join(lines)}
    return {}


def git_operations(operation: Any, output: Any, branch: str | None) -> Iterator[GitEvent]:
    """Yield the commit and the pull request that a result's `gitOperation` says were made."""
    match operation:
        case {"commit": {"sha": str(commit_id)}}:
            logged = re.search(rf"(?m)^{re.escape(commit_id[:7])}\w* (.+)", str(output))
            yield commit(commit_id, logged and logged[1], branch)
    match operation:
        case {"pr": {"url": str(url), "action": "created"}}:
            yield pull_request(url)


def parse_result(block: dict[str, Any], tool: str | None, saved_results: Path) -> ToolResult:
    """Return the result in a `tool_result` block.

    `saved_results` is the session's folder for results that are too large for the transcript.
    """
    result = ToolResult(simplify_content(block.get("content")))
    text = result.output if type(result.output) is str else ""
    if saved := _SAVED_TO.match(text):
        with suppress(OSError, ValueError), open(saved_results / saved[1], "rb") as file:
            result.whole = file.read(_MAX_SAVED_BYTES + 1).decode(errors="replace")
    if tool in _QUESTION_TOOLS:
        result.waited_for = "answer"
    if not block.get("is_error"):
        return result
    text = text.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    result.status = "cancelled"
    if text.startswith("The user doesn't want to"):
        result.error, result.waited_for = DENIED, result.waited_for or "permission"
    elif _NOT_ALLOWED.match(text) and not _EXIT_CODE.match(text):
        result.error = f"denied: {failure_reason(text)}"
    elif text.startswith(("Sibling tool call errored", "Cancelled: parallel tool call")):
        result.error = "a call beside it failed"
    elif text.rstrip().endswith(("interrupted by user for tool use]", "interrupted by user]")):
        result.error = INTERRUPTED
    elif code := _EXIT_CODE.match(text):
        result.exit_code = int(code[1])
        result.status, result.error = "error", failure_reason(text[code.end() :], result.exit_code)
    else:
        result.status, result.error = "error", failure_reason(text.replace(":\n", ": ", 1))
    return result
