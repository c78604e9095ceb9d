"""The events of a Copilot CLI session, and its title."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from afterlog.formats.decoding import decode
from afterlog.formats.source import Source, first_rows
from afterlog.model.records import Count, Usage

_NANO_CREDITS_PER_USD = 10**11
_COMPARED_CHARACTERS = 30  # a fork's name goes on after the prompt's start
_TITLE = re.compile(r"^(?:name|summary): ([^|>\s].*?)\r?$", re.MULTILINE)


def to_usd(nano_credits: float | None) -> float | None:
    """Return Copilot's own charge in US dollars, or None if it made none. A credit is a cent."""
    return nano_credits / _NANO_CREDITS_PER_USD if nano_credits else None


class Charge(Struct, rename="camel", gc=False):
    """What Copilot charged for one call."""

    total_nano_aiu: float | None = None


class Tokens(Struct, rename="camel", gc=False):
    """The tokens of one call, or of all a model's. Cached tokens are a part of `input_tokens`."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    model: str | None = None
    duration: float | None = None
    api_call_id: str | None = None
    finish_reason: str | None = None
    interaction_type: str | None = None
    copilot_usage: Charge | None = None

    @property
    def counts(self) -> list[int]:
        """The uncached input, the output, the cache reads and the cache writes."""
        read, written = self.cache_read_tokens, self.cache_write_tokens
        return [max(0, self.input_tokens - read - written), self.output_tokens, read, written]

    def usage(self) -> Usage | None:
        """Return the counts, or None if all are 0, as they are when a provider gives none."""
        uncached, output, read, written = counts = self.counts
        return Usage(uncached, output, read, written) if any(counts) else None

    @property
    def cost_usd(self) -> float | None:
        """What Copilot charged, if anything."""
        return to_usd(self.copilot_usage.total_nano_aiu if self.copilot_usage else None)


class Requests(Struct, gc=False):
    """How many calls a model got."""

    count: Count = 0


class ModelMetrics(Struct, rename="camel", gc=False):
    """One model's totals, which are written when the CLI exits."""

    requests: Requests = field(default_factory=Requests)
    usage: Tokens = field(default_factory=Tokens)
    total_nano_aiu: float | None = None


class Context(Struct, rename="camel", gc=False):
    """Where a session works."""

    cwd: str | None = None
    branch: str | None = None
    head_commit: str | None = None


class Data(Struct, rename="camel", gc=False):
    """The fields that are read, of all types of event."""

    session_id: str | None = None
    start_time: str | None = None
    copilot_version: str | None = None
    context: Context | str | None = None
    branch: str | None = None
    selected_model: str | None = None
    new_model: str | None = None
    chosen_model: str | None = None
    model: str | None = None
    content: Any = None
    transformed_content: str | None = None
    source: Any = None
    delivery: str | None = None
    is_autopilot_continuation: bool | None = None
    kind: Any = None
    message_id: str | None = None
    api_call_id: str | None = None
    chunk_index: int | None = None
    reasoning_text: str | None = None
    output_tokens: Count | None = None
    tool_requests: list[dict[str, Any]] | None = None
    usage: Tokens | None = None
    parent_tool_call_id: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    arguments: Any = None
    success: bool | None = None
    result: Any = None
    error: Any = None
    shell_execution: dict[str, Any] | None = None
    permission_request: dict[str, Any] | None = None
    agent_name: str | None = None
    cancelled: bool | None = None
    message: Any = None
    error_type: str | None = None
    status_code: int | None = None
    trigger: Any = None
    summary_content: str | None = None
    pre_compaction_tokens: int | None = None
    post_compaction_tokens: int | None = None
    compaction_tokens_used: Tokens | None = None
    total_nano_aiu: float | None = None
    model_metrics: dict[str, ModelMetrics] | None = None


class Row(Struct, rename="camel", gc=False):
    """One event."""

    type: str
    data: Data = field(default_factory=Data)
    id: str | None = None
    timestamp: str | None = None
    agent_id: str | None = None

    @property
    def context(self) -> Context:
        """Where the session works, in the events that start or resume it."""
        return self.data.context if isinstance(self.data.context, Context) else Context()


def read_header(path: Path) -> Row | None:
    """Return the event that starts a session, or None if the file is not one."""
    row = next(first_rows(path, Row), None)
    return row if row and row.type == "session.start" and row.data.session_id else None


def read_title(path: Path) -> str | None:
    """Return the title in the `workspace.yaml` beside a session's events.

    Until a session has a title, that file holds the start of its first prompt. This is not
    returned, since it may end in half a secret.
    """
    with suppress(OSError, ValueError):
        text = Source(path.with_name("workspace.yaml")).content().decode()
        if line := _TITLE.search(text):
            title = _yaml_string(line[1])
            prompts = (row for row in first_rows(path, Row) if row.type == "user.message")
            prompt = " ".join(str(next(prompts, Row("")).data.content).split())
            start = " ".join(title.rstrip(".…").split())[:_COMPARED_CHARACTERS]
            return None if start in prompt else title
    return None


def _yaml_string(value: str) -> str:
    if value.startswith('"'):
        return decode(value.encode(), str)
    return value[1:-1].replace("''", "'") if value.startswith("'") else value
