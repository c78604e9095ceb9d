"""Working out how a Codex tool call ended, for both its reader and its hooks."""

import re
from contextlib import suppress
from typing import Any

from afterlog.formats.decoding import decode
from afterlog.formats.transcript.results import DENIED, INTERRUPTED, ToolResult
from afterlog.model.error_lines import failure_reason
from afterlog.model.records import MAX_MS

# These are compiled on first use, since hooks need none of them.
_HEADER = r"(?ms)(?:Command: |Chunk ID: |Wall time:? |Exit code: |Script \w+).*?^Output:\n?"
_EXIT_CODE = r"(?m)^(?:Process exited with code|Exit code:) (-?\d{1,9})$"
_REFUSED = r"approval policy is \w+; reject|\w[\w -]{0,30} rejected\b|Rejected\("
_FAILURE_OPENINGS = (
    "apply_patch verification failed",
    "failed to ",
    "execution error",
    r"unsupported (?:\w+ ){0,2}call",
    r"\w+ failed\b",
    "err(?:or)?: ",
    "invalid ",
    "unable to ",
)
_FAILED = "(?i)" + "|".join(_FAILURE_OPENINGS)


def simplify_content(parts: Any) -> Any:
    """Join parts that are all text into one string, and return any others unchanged."""
    if type(parts) is dict and type(parts.get("text")) is str:
        return parts["text"]
    if type(parts) is list:
        texts = [simplify_content(part) for part in parts]
        return "\n".join(texts) if all(type(text) is str for text in texts) else parts
    return parts


def parse_result(output: Any, tool: str | None) -> ToolResult:
    """Return the result of a tool call. Codex has no flag for failure, so this reads the output."""
    result = ToolResult(simplify_content(output))
    if type(text := result.output) is not str:
        return result
    failed = False
    wrapped = parse_object(text) if text.startswith('{"output"') else {}
    if type(metadata := wrapped.get("metadata")) is dict:
        result.output = text = str(wrapped["output"])
        code, seconds = metadata.get("exit_code"), metadata.get("duration_seconds")
        result.exit_code = code if type(code) is int else None
        if isinstance(seconds, int | float) and 0 <= seconds <= MAX_MS / 1000:
            result.ms = seconds * 1000
    elif header := re.match(_HEADER, text):
        if codes := re.findall(_EXIT_CODE, header[0]):
            result.exit_code = int(codes[-1])
        failed = text.startswith("Script failed")
        text = text[header.end() :].strip().removeprefix("Script error:").lstrip()
    else:
        failed = bool(re.match(_FAILED, text)) or (tool == "spawn_agent" and not parse_object(text))
    did_not_run = result.exit_code is None and (failed or text is result.output)
    if did_not_run and text.startswith("aborted"):
        result.status, result.error = "cancelled", INTERRUPTED
    elif did_not_run and (re.match(_REFUSED, text) or (failed and "Rejected(" in text)):
        result.status, result.error = "cancelled", f"denied: {failure_reason(text)}"
        if "rejected by user" in text:
            result.error, result.waited_for = DENIED, "permission"
    elif failed or result.exit_code:
        result.status, result.error = "error", failure_reason(text, result.exit_code)
    if tool == "request_user_input":
        result.waited_for = "answer"
    return result


def duration_ms(duration: Any) -> float | None:
    """Convert a `{secs, nanos}` object to milliseconds, or return None if it is not one."""
    with suppress(TypeError, KeyError):
        return min(max(0.0, float(duration["secs"] * 1e3 + duration["nanos"] / 1e6)), MAX_MS)
    return None


def spawned_thread(output: Any) -> str | None:
    """Return the ID of the thread that a `spawn_agent` call started."""
    thread = parse_object(output).get("agent_id") if type(output) is str else None
    return thread if type(thread) is str else None


def parse_object(text: str) -> dict[str, Any]:
    """Decode a JSON object, or return an empty one if the text is anything else."""
    try:
        return decode(text.encode(errors="replace"), dict[str, Any])
    except ValueError:
        return {}
