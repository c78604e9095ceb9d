"""The sources of cost that a person can act on, each with what to change."""

from collections.abc import Iterator
from typing import NamedTuple

from afterlog.analysis.context_window.items import Item
from afterlog.analysis.context_window.profile import Profile
from afterlog.analysis.roles import Roles
from afterlog.analysis.shell import script_of
from afterlog.model.trace import Trace


class Source(NamedTuple):
    title: str
    advice: str


# fmt: off
SOURCES = {
    "start": Source("re-reading instructions and tool definitions",
        "Shorten the instructions, and switch off the tools and MCP servers that are not used."),
    "files": Source("re-reading files",
        "Have the agent search first and read ranges of lines, or explore in a sub-agent."),
    "checks": Source("re-reading test, lint and build output",
        "Name a quiet command in the agent's instructions: one that prints only failures."),
    "commands": Source("re-reading other commands' output",
        "Have the agent cut long output, with --stat, head or a file that it then searches."),
    "mcp": Source("re-reading MCP tools' results",
        "Ask those tools for fewer fields or rows, or call them from a sub-agent."),
    "tools": Source("re-reading other tools' results",
        "Make the dearest tools return less, or drop their old results from the history."),
    "reply": Source("re-reading earlier replies, reasoning and edits",
        "Start a new conversation for each task, or compact sooner."),
    "prompt": Source("re-reading prompts and what the agent adds to them",
        "Name a file in place of pasting it, and keep skills and hooks' output short."),
    "summary": Source("re-reading summaries after compactions",
        "Start a new conversation when the task changes."),
    "writing": Source("writing replies",
        "Lower the reasoning effort for routine work, or give that work to a smaller model."),
    "unexplained": Source("input that no recorded message accounts for",
        "Record whole requests, with instrument() or run --capture, to see what it is."),
    "expired": Source("pauses that let the cache expire",
        "Compact or start anew before a break, or use a cache that lasts an hour."),
    "model": Source("cache misses after a change of model",
        "Change the model at the start of a conversation: each has a cache of its own."),
    "compaction": Source("cache misses after compactions",
        "Compact less often, or start a new conversation."),
    "prefix": Source("cache misses because the prompt's start changed",
        "Keep tools, instructions and earlier messages the same, and put what varies last."),
    "unknown": Source("cache misses of no known cause",
        "Record whole requests, with instrument() or run --capture, to see what changed."),
}
# fmt: on


def costs_by_source(profile: Profile, trace: Trace, roles: Roles) -> Iterator[tuple[str, float]]:
    """Yield a key of `SOURCES` and some dollars, for every dollar of a run."""
    for item in profile.items:
        yield _source_of(item, trace, roles), item.cost_usd - item.writing_usd - item.miss_usd
        if item.writing_usd:
            yield "writing", item.writing_usd
    for miss in profile.cache_misses:
        yield miss.cause, miss.extra_usd


def mcp_server(tool: str | None) -> str | None:
    """Return the server in a tool's name of the form `mcp__SERVER__TOOL`."""
    prefix, _, rest = (tool or "").partition("__")
    return rest.partition("__")[0] if prefix == "mcp" and rest else None


def _source_of(item: Item, trace: Trace, roles: Roles) -> str:
    if item.kind != "result":
        return item.kind
    if mcp_server(item.tool):
        return "mcp"
    span = trace.by_id[item.span or ""]
    if item.file:
        return "tools" if roles.is_edit_tool(span) else "files"
    if roles.is_check(span):
        return "checks"
    return "commands" if script_of(span) else "tools"
