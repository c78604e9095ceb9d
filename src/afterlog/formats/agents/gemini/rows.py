"""The rows of a Gemini CLI session, and the folder that it ran in."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from afterlog.formats.agents.gemini.results import parse_result
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source
from afterlog.formats.transcript.git import line_counts
from afterlog.formats.transcript.results import ToolResult
from afterlog.formats.usage.gemini import to_usage
from afterlog.model.records import Count, Usage

_HOOK_CONTEXT = re.compile(r"\A(?:<hook_context>.*?</hook_context>\s*)+", re.DOTALL)
_INJECTED_PREFIXES = (
    *("<session_context>", "This is the Gemini CLI. We are setting up", "System: Please"),
    *("Here is the user's editor context", "Here is a summary of changes in the user's editor"),
    *("I ran the following shell command:\n```", "User has manually exited Plan Mode."),
    "- **Workspace Directories:**",
)
_STOPPED = re.compile(r"\W*Response (?:truncated|stopped) (?:due to|for|because) (.*)")
_STOP_REASONS = {
    "token limits": "MAX_TOKENS",
    "safety": "SAFETY",
    "recitation": "RECITATION",
    "forbidden terms": "BLOCKLIST",
    "prohibited": "PROHIBITED_CONTENT",
    "personally identifiable": "SPII",
    "malformed function call": "MALFORMED_FUNCTION_CALL",
}
_WORKSPACE = re.compile(r"(?:^ *- |working in the directory: )(\S[^\n]*)", re.MULTILINE)


class Tokens(Struct, gc=False):
    """`cached` is a part of `input`, and `thoughts` is not a part of `output`."""

    input: Count | None = None
    output: Count | None = None
    cached: Count | None = None
    thoughts: Count | None = None
    tool: Count | None = None

    def usage(self) -> Usage:
        """Return the counts with cached tokens out of the input, and thoughts in the output."""
        return to_usage(*astuple(self))


class Thought(Struct, gc=False):
    """A summary of the model's reasoning."""

    subject: str | None = None
    description: str | None = None


class Display(Struct, rename="camel", gc=False):
    """What the user was shown of a tool call's result."""

    file_diff: str | None = None


class ToolCall(Struct, rename="camel", gc=False):
    """A tool call in a reply, with its result once it has one."""

    id: str
    name: str
    args: Any = None
    result: Any = None
    status: str | None = None
    timestamp: str | None = None
    agent_id: str | None = None
    result_display: Display | str | list[Any] | None = None

    def parsed_result(self) -> ToolResult:
        """Return the call's output and status, and the diff if it changed a file."""
        result, shown = parse_result(self.result, self.name, self.status), self.result_display
        if isinstance(shown, Display) and shown.file_diff and result.status == "ok":
            patch = "".join(shown.file_diff.partition("@@")[1:])
            result.facts = {"patch": patch, **line_counts(patch.split("\n"))}
        return result


class Row(Struct, rename="camel", gc=False):
    """A header, a message, a change to the header, or the whole of an older session."""

    session_id: str | None = None
    project_hash: str | None = None
    start_time: str | None = None
    kind: str | None = None
    summary: str | None = None
    messages: "list[Row] | None" = None
    change: "Row | None" = field(default=None, name="$set")
    patch: "Row | None" = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    id: str | None = None
    type: str | None = None
    timestamp: str | None = None
    content: Any = None
    display_content: Any = None
    model: str | None = None
    thoughts: list[Thought] | None = None
    tokens: Tokens | None = None
    tool_calls: list[ToolCall] | None = None

    @property
    def parts(self) -> list[dict[str, Any]]:
        """The content without tool results, which the tool calls hold too."""
        parts = self.content if type(self.content) is list else [self.content]
        parts = [{"text": part} if type(part) is str else part for part in parts]
        return [part for part in parts if type(part) is dict and "functionResponse" not in part]

    @property
    def is_synthetic(self) -> bool:
        """Whether the CLI wrote this reply itself, to keep the history well formed."""
        return type(self.content) is list and not (self.model or self.tokens or self.tool_calls)

    @property
    def text(self) -> str:
        """The text parts of the content, joined."""
        return "\n".join(part["text"] for part in self.parts if type(part.get("text")) is str)

    @property
    def prompt(self) -> str:
        """What the user typed, without the files and the hooks' context that were added to it."""
        return _HOOK_CONTEXT.sub("", Row(content=self.display_content).text or self.text)

    @property
    def is_injected(self) -> bool:
        """Whether the CLI wrote this in the user's name, as context for the next prompt."""
        return self.text.startswith(_INJECTED_PREFIXES) or bool(self.text and not self.prompt)


def stop_reason(notice: str) -> str | None:
    """Return the API's finish reason, if a notice to the user says that a reply was cut off."""
    if not (stopped := _STOPPED.match(notice)):
        return None
    return next((reason for words, reason in _STOP_REASONS.items() if words in stopped[1]), "OTHER")


def project_folder(path: Path) -> Path:
    """Return the folder in which Gemini CLI keeps the project that a session belongs to."""
    return next(
        (folder.parent for folder in path.parents[:3] if folder.name == "chats"), path.parent
    )


def working_folder(path: Path, project_hash: str | None, context: str) -> str | None:
    """Return the folder that a session ran in. It has only a hash, so candidates are tried."""
    project = project_folder(path)
    with suppress(OSError):
        return os.fsdecode(Source(project / ".project_root").content().strip()) or None
    for folder in _candidate_folders(project, context):
        if sha256(folder.encode(errors="replace")).hexdigest() == project_hash:
            return folder
    return None


class _Registry(Struct):
    projects: dict[str, str] = {}


def _candidate_folders(project: Path, context: str) -> Iterator[str]:
    yield from _WORKSPACE.findall(context)
    with suppress(OSError, ValueError):
        registry = Source(project.parent.parent / "projects.json").content()
        yield from decode(registry, _Registry).projects
    with suppress(OSError):
        yield from map(str, (Path.cwd(), *Path.cwd().parents))
