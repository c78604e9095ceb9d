"""The rows of a Qwen Code transcript: Claude Code's envelope around Gemini's messages."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from afterlog.formats.decoding import decode
from afterlog.formats.source import Source, first_rows, parse_time
from afterlog.formats.transcript.results import DENIED, INTERRUPTED, ToolResult
from afterlog.model.error_lines import failure_reason
from afterlog.model.records import MAX_COUNT, Count, Usage

TELEMETRY_SUFFIX = ".telemetry.json"
_EXIT_CODE = re.compile(r"\n(?:Execution )?Error: [^\n]*\nExit Code: (-?\d{1,9})\n")
_OUTPUT_LABEL = re.compile(r"\nOutput(?: \(stdout and stderr combined\))?: ")
_HOOK_CONTEXT = "<qwen:user-prompt-submit-context>"


class Tokens(Struct, gc=False):
    """A reply's `usageMetadata`. `cached` is a part of `prompt`."""

    prompt: Count = field(default=0, name="promptTokenCount")
    output: Count = field(default=0, name="candidatesTokenCount")
    cached: Count | None = field(default=None, name="cachedContentTokenCount")
    thoughts: Count | None = field(default=None, name="thoughtsTokenCount")
    total: Count | None = field(default=None, name="totalTokenCount")

    def usage(self) -> Usage | None:
        """Return the counts, or None if the provider gave none.

        Only Gemini's API leaves thoughts out of the output, which then shows in the total.
        """
        if not (self.prompt or self.output):
            return None
        output, cached = self.output, self.cached or 0
        if self.thoughts and self.total == self.prompt + output + self.thoughts:
            output += self.thoughts
        return Usage(max(0, self.prompt - cached), min(output, MAX_COUNT), cached, 0)

    @property
    def key(self) -> str:
        """What tells that a reply and a telemetry event are of one call: they share no ID."""
        return f"{self.prompt} {self.output}"


class Telemetry(Struct, gc=False):
    """An event about a model call or a tool call, of the session or of a sub-agent."""

    name: str = field(default="", name="event.name")
    prompt_id: str = ""
    response_id: str | None = None
    model: str | None = None
    duration_ms: Count | None = None
    input_token_count: Count = 0
    output_token_count: Count = 0
    cached_content_token_count: Count | None = None
    thoughts_token_count: Count | None = None
    total_token_count: Count | None = None
    response_text: str | None = None
    status_code: int | str | None = None
    error_message: str | None = None
    error_type: str | None = None
    error: Any = None
    subagent_name: str | None = None
    subagent_id: str | None = None
    call_id: str | None = None
    function_name: str | None = None
    function_args: Any = None
    status: str | None = None

    @property
    def tokens(self) -> Tokens:
        """The counts of a model call."""
        return Tokens(
            self.input_token_count,
            self.output_token_count,
            self.cached_content_token_count,
            self.thoughts_token_count,
            self.total_token_count,
        )

    @property
    def agent_id(self) -> str | None:
        """The sub-agent that it is about, if any. Its prompts' IDs are `SESSION#AGENT#ROUND`."""
        parts = self.prompt_id.split("#")
        return self.subagent_id or (parts[1] if len(parts) == 3 else None) or None

    @property
    def failure(self) -> str:
        """The message of a model call's error."""
        return self.error_message or str(self.error or "the request failed")


class CompactionInfo(Struct, rename="camel", gc=False):
    """The size of the context before and after a compaction."""

    original_token_count: int | None = None
    new_token_count: int | None = None


class Message(Struct, gc=False):
    """A message in the form of Gemini's API."""

    parts: list[dict[str, Any]] | None = None

    def texts(self, *, thought: bool = False) -> list[str]:
        """Return the parts that are text, or else those that are thinking."""
        parts = (part for part in self.parts or () if bool(part.get("thought")) == thought)
        return [part["text"] for part in parts if type(part.get("text")) is str]

    def each(self, key: str) -> list[dict[str, Any]]:
        """Return the parts of one kind, such as `functionCall`."""
        return [part[key] for part in self.parts or () if type(part.get(key)) is dict]


class Payload(Struct, rename="camel", gc=False):
    """The few fields of `systemPayload` that are read."""

    ui_event: Telemetry | None = None
    custom_title: str | None = None
    display_text: str | None = None
    info: CompactionInfo | None = None
    compressed_history: list[Message] | None = None


class CallResult(Struct, rename="camel", gc=False):
    """What the CLI knows of a tool call's end, beyond what the model was told."""

    call_id: str | None = None
    status: str | None = None
    result_display: Any = None


class Row(Struct, rename="camel", gc=False):
    """One line of a transcript, of any type."""

    type: str
    uuid: str
    session_id: str
    subtype: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    version: str | None = None
    git_branch: str | None = None
    agent_id: str | None = None
    agent_name: str | None = None
    forked_from: Any = None
    model: str | None = None
    message: Message | None = None
    usage_metadata: Tokens | None = None
    tool_call_result: CallResult | None = None
    system_payload: Payload | None = None

    @property
    def prompt(self) -> str:
        """What the user typed, without the context that hooks added to it."""
        if self.system_payload and self.system_payload.display_text:
            return self.system_payload.display_text
        texts = self.message.texts() if self.message else ()
        return "\n".join(text for text in texts if not text.startswith(_HOOK_CONTEXT))


class Sidecar(Struct, rename="camel"):
    """The `.meta.json` file beside a sub-agent's transcript."""

    tool_use_id: str | None = None
    parent_agent_id: str | None = None


def first_row(path: Path) -> Row | None:
    """Return the first row of a transcript, or None if the file is not one."""
    row = next(first_rows(path, Row), None)
    is_own = row and (row.system_payload or (row.message and row.message.parts is not None))
    return row if is_own else None


def read_sidecar(path: Path) -> Sidecar:
    """Return the sidecar of a sub-agent's transcript, or an empty one."""
    try:
        return decode(Source(path.with_suffix(".meta.json")).content(), Sidecar)
    except (OSError, ValueError):
        return Sidecar()


def telemetry_rows(transcript: Path, after: int) -> Iterator[tuple[int, Row]]:
    """Yield the later rows of the telemetry file beside a transcript, each with its time.

    Older versions have no such file, and write those rows to the transcript itself.
    """
    if (path := transcript.with_suffix(TELEMETRY_SUFFIX)).is_file():
        for row in Source(path).rows(Row):
            if (at := parse_time(row.timestamp) or 0) > after:
                yield at, row


def name_and_arguments(call: dict[str, Any]) -> tuple[str, Any]:
    """Return the tool that a function call asks for. `tool_call` only passes it on to another."""
    match call:
        case {"name": "tool_call", "args": {"name": str(name), "arguments": arguments}}:
            return name, arguments
    return str(call.get("name")), call.get("args")


def tool_id(agent_id: str | None, call_id: object) -> str:
    """Return a tool call's ID within the run. Some providers number each conversation's anew."""
    return f"{agent_id} {call_id}" if agent_id else str(call_id)


def parse_result(response: Any, tool: str | None, end: CallResult) -> ToolResult:
    """Return how a tool call ended, given the `response` that the model was sent."""
    fields = response if type(response) is dict else {}
    result = ToolResult(fields.get("output") or fields.get("error") or response)
    text = result.output if type(result.output) is str else ""
    if tool == "run_shell_command" and (codes := list(_EXIT_CODE.finditer(text))):
        result.exit_code = int(codes[-1][1])
        text = _OUTPUT_LABEL.split(text[: codes[-1].start()], maxsplit=1)[-1]
    if end.status == "cancelled" or text.startswith("[Operation Cancelled]"):
        result.status, result.error = "cancelled", INTERRUPTED
        if "did not allow" in text[:200]:
            result.error, result.waited_for = DENIED, "permission"
    elif end.status == "error" or "error" in fields or result.exit_code:
        result.status, result.error = "error", failure_reason(text, result.exit_code)
    elif tool == "ask_user_question":
        result.waited_for = "answer"
    display = end.result_display
    if type(display) is dict and type(lines := display.get("diffStat")) is dict:
        added, removed = lines.get("model_added_lines"), lines.get("model_removed_lines")
        result.facts = {"lines_added": added, "lines_removed": removed}
    return result
