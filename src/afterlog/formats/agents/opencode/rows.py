"""OpenCode's sessions, messages and parts. Each type has the fields of both versions 1 and 2."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from afterlog.formats.agents.opencode import AGENT
from afterlog.formats.transcript.results import DENIED, INTERRUPTED, ToolResult, first_line
from afterlog.model.error_lines import failure_reason
from afterlog.model.records import MAX_COUNT, MAX_MS, Count, Usage

Milliseconds = Annotated[float, Meta(ge=0, le=MAX_MS)]

_REASONING_IN_OUTPUT = re.compile(r"0\.|1\.[0-3]\.")
_WHOLE_NUMBER = re.compile(r"(-?\d{1,10})(?:\.0)?")
_SHELL_NOTE = re.compile(r"<(?:bash|shell)_metadata>\s*([^\n]*)")
_ABORTED = re.compile(
    r"(?i)(?:tool execution |user |the operation was )?(?:abort|interrupt|cancel)"
)


class Times(Struct, gc=False):
    """When something began and ended. `streamed` is when a reply had arrived, before its tools."""

    created: Milliseconds | None = None
    start: Milliseconds | None = None
    ran: Milliseconds | None = None
    streamed: Milliseconds | None = None
    completed: Milliseconds | None = None
    end: Milliseconds | None = None

    @property
    def began(self) -> int:
        """The start in microseconds, or 0."""
        return round((self.start or self.ran or self.created or 0) * 1000)

    @property
    def ended(self) -> int:
        """The end in microseconds, or 0."""
        return round((self.end or self.completed or 0) * 1000)


class Cache(Struct, gc=False):
    """Tokens that were read from the cache and written to it."""

    read: Count = 0
    write: Count = 0


class Tokens(Struct, gc=False):
    """The tokens of one call. `input` is uncached."""

    input: int = 0
    output: int = 0
    reasoning: Count = 0
    cache: Cache = field(default_factory=Cache)
    total: Count | None = None

    def counts(self, version: str | None, provider: str | None) -> tuple[int, int, int, int]:
        """Return the input, the output with reasoning, the cache reads and the cache writes.

        Before version 1.4, `output` held reasoning too, except with Google's API. Later it is less
        the reasoning, which can make it negative.
        """
        read, written = self.cache.read, self.cache.write
        if self.total:
            is_apart = self.total >= self.input + self.output + read + written + self.reasoning
        else:
            is_apart = not _REASONING_IN_OUTPUT.match(version or "") or "google" in (provider or "")
        return self.input, self.output + self.reasoning * is_apart, read, written


class Failure(Struct, gc=False):
    """An error. Version 1 has `name` and `data`."""

    name: str | None = None
    data: dict[str, Any] = {}
    type: str | None = None
    message: str | None = None
    status: int | None = None

    @property
    def text(self) -> str:
        """Its message."""
        return str(self.message or self.data.get("message") or self.name or self.type or "failed")

    @property
    def code(self) -> str:
        """Its type and HTTP status."""
        return f"{self.name or self.type} {self.status or self.data.get('statusCode')}"

    @property
    def is_abort(self) -> bool:
        """Whether the user stopped the work."""
        return self.name == "MessageAbortedError" or self.type == "aborted"


class ToolState(Struct, gc=False):
    """A tool call's arguments and, once it has ended, its result."""

    status: str | None = None
    input: Any = None
    output: Any = None
    content: list[dict[str, Any]] | None = None
    error: Failure | str | None = None
    metadata: dict[str, Any] | None = None
    time: Times | None = None


class Part(Struct, gc=False):
    """A piece of a message: text, reasoning, a file, a tool call, or the start or end of a step."""

    type: str
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    auto: bool | None = None
    time: Times | None = None
    tool: str | None = None
    name: str | None = None
    state: ToolState = field(default_factory=ToolState)
    tokens: Tokens | None = None

    @property
    def times(self) -> Times:
        """When it began and ended."""
        return self.state.time or self.time or Times()

    @property
    def tool_name(self) -> str:
        """The name of a tool call's tool."""
        return self.tool or self.name or "tool"

    @property
    def subagent(self) -> str | None:
        """The session of the sub-agent that a tool call started."""
        facts = self.state.metadata or {}
        session = facts.get("sessionId") or facts.get("sessionID")
        is_agent = self.tool_name in AGENT.tools["sub-agent"] and type(session) is str
        return session if is_agent else None

    def tool_result(self) -> ToolResult:
        """Return how a tool call ended."""
        state, facts = self.state, self.state.metadata or {}
        texts = (str(block.get("text") or "") for block in state.content or ())
        result = ToolResult(state.output or "\n".join(texts))
        if state.error:
            error = Failure(message=state.error) if isinstance(state.error, str) else state.error
            _set_failure(result, error)
        elif self.tool_name in AGENT.tools["shell"]:
            _set_exit_code(result, facts.get("exit"))
        elif self.tool_name == "question":
            result.waited_for = "answer"
        elif type(diff := facts.get("filediff")) is dict:
            added, removed = diff.get("additions"), diff.get("deletions")
            result.facts = {"lines_added": added, "lines_removed": removed}
        return result


def _set_failure(result: ToolResult, error: Failure) -> None:
    result.output, text = result.output or error.text, error.text.removeprefix("Error: ")
    if text.startswith(("The user rejected permission", "The user dismissed")):
        result.status, result.error, result.waited_for = "cancelled", DENIED, "permission"
    elif text.startswith("The user has specified a rule") or "permission" in (error.type or ""):
        result.status, result.error = "cancelled", f"denied: {first_line(text)}"
    elif error.is_abort or _ABORTED.match(text):
        result.status, result.error = "cancelled", INTERRUPTED
    else:
        result.status, result.error = "error", failure_reason(text)


def _set_exit_code(result: ToolResult, code: object) -> None:
    """Set a command's status. One with no exit code has a note that says why it was stopped."""
    text = str(result.output)
    if digits := _WHOLE_NUMBER.fullmatch(str(code)):
        result.exit_code = int(digits[1])
        if result.exit_code:
            result.status, result.error = "error", failure_reason(text, result.exit_code)
    elif notes := _SHELL_NOTE.findall(text):
        if _ABORTED.match(notes[-1]):
            result.status, result.error = "cancelled", INTERRUPTED
        elif "timeout" in notes[-1]:
            result.status, result.error = "error", notes[-1]


class Model(Struct, gc=False):
    """A model, as version 2 names it."""

    id: str | None = None
    provider: str | None = field(default=None, name="providerID")


class Message(Struct, gc=False):
    """A message. Version 1 has a `role` and keeps the parts apart, and version 2 has a `type`."""

    id: str = ""
    role: str | None = None
    type: str | None = None
    time: Times = field(default_factory=Times)
    content: list[Part] = []
    text: str | None = None
    agent: str | None = None
    model_id: str | None = field(default=None, name="modelID")
    provider_id: str | None = field(default=None, name="providerID")
    model: Model | None = None
    tokens: Tokens | None = None
    cost: float | None = None
    finish: str | None = None
    error: Failure | None = None
    summary: Any = None
    status: str | None = None
    reason: str | None = None
    outcome: str | None = None
    command: str | None = None

    @property
    def key(self) -> str:
        """What identifies it. In an export that was scanned for secrets, IDs may be masked."""
        return f"{self.id} {self.time.began}"

    @property
    def kind(self) -> str:
        """Its role or type. In version 1, a compaction's summary is a marked reply."""
        is_summary = self.role == "assistant" and self.summary is True
        return "compaction" if is_summary else self.role or self.type or "message with no role"

    @property
    def model_name(self) -> str | None:
        """The model that wrote it."""
        return self.model_id or (self.model.id if self.model else None)

    @property
    def provider(self) -> str | None:
        """OpenCode's name for that model's provider."""
        return self.provider_id or (self.model.provider if self.model else None)

    @property
    def arrived(self) -> int:
        """When a reply had arrived. It is `completed` only once its tool calls are."""
        if self.time.streamed:
            return round(self.time.streamed * 1000)
        if not (tools := self.tool_calls().values()):
            return self.time.ended
        written = (part.times.ended for part in self.content if part.type != "tool")
        return max([*written, *(part.times.began for part in tools)])

    def each(self, type: str) -> list[Part]:
        """Return the parts of one type."""
        return [part for part in self.content if part.type == type and not part.ignored]

    def tool_calls(self) -> dict[str, Part]:
        """Return the tool calls that have begun, by their place: providers may use an ID again."""
        return {
            f"{self.key} {number}": part
            for number, part in enumerate(self.each("tool"))
            if part.times.began and part.state.status not in ("pending", "streaming")
        }

    def texts(self, type: str = "text") -> list[str]:
        """Return the text of each part of one type."""
        return [part.text for part in self.each(type) if part.text]

    def usage(self, version: str | None) -> Usage | None:
        """Return its tokens, or None if it has none. A message's own are only its last step's."""
        steps = [part.tokens for part in self.each("step-finish") if part.tokens]
        steps = steps or [self.tokens or Tokens()]
        columns = zip(*(step.counts(version, self.provider) for step in steps), strict=True)
        uncached, output, read, written = counts = [
            min(max(0, sum(column)), MAX_COUNT) for column in columns
        ]
        return Usage(uncached, output, read, written) if any(counts) else None


class Session(Struct, gc=False):
    """A session, or a sub-agent's if it has a parent."""

    id: str
    time: Times
    parent_id: str | None = field(default=None, name="parentID")
    directory: str | None = None
    location: dict[str, Any] = {}
    title: str | None = None
    version: str | None = None
    agent: str | None = None

    @property
    def folder(self) -> str | None:
        """The folder that it ran in."""
        folder = self.directory or self.location.get("directory")
        return folder if type(folder) is str else None
