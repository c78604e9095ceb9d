"""A run as the viewer's Conversation tab shows it: an outline, and its messages a page at a time.

Rendering Markdown and code is most of the work, so it is done only for the pages that are asked
for. A page's checksum tells the viewer when to ask again.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import asdict

from afterlog.analysis.captions import caption
from afterlog.analysis.changes import find_changes
from afterlog.analysis.conversation import TranscriptMessage, read_conversation
from afterlog.analysis.conversation.agents import Agents
from afterlog.analysis.edits import Edit
from afterlog.model.rows import Span
from afterlog.model.times import format_timestamp
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.operations.context import StoreContext
from afterlog.operations.edited_files import load_edits
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.reading.transcript import resume_command
from afterlog.operations.run_lookup import find_run, run_trees
from afterlog.operations.summaries import fingerprint
from afterlog.operations.traces import history_resolver, value_resolver
from afterlog.render import units
from afterlog.render.spending import spent_under
from afterlog.web.markdown import MarkdownRenderer
from afterlog.web.syntax import highlight_diff

PAGE_SIZE = 40
_MAX_LINE = 300

_latest: WeakKeyDictionary[StoreContext, tuple[str, "Conversation"]] = WeakKeyDictionary()


class Page(msgspec.Struct):
    """Some messages, ready for `static/messages.js` to draw."""

    is_formatted: ClassVar[bool] = True

    messages: list[dict[str, Any]]


def cached_conversation(context: StoreContext, run: str) -> "Conversation":
    """Return a run's conversation. The latest is kept until its run changes, for its next page."""
    (tree,) = run_trees(context, [find_run(context, run)])
    key = fingerprint(context.index, tree)
    cached_key, conversation = _latest.get(context, (None, None))
    if conversation is None or cached_key != key:
        conversation = Conversation(context, cached_trace(context, tree[0].id))
        _latest[context] = key, conversation
    return conversation


class Conversation:
    """The messages of a run. `agent` is always a sub-agent's span, or None for the main agent."""

    def __init__(self, context: StoreContext, trace: Trace) -> None:
        edits = load_edits(context, trace)
        resolvers = value_resolver(context), history_resolver(context)
        self._trace, self._changes = trace, find_changes(trace, edits)
        self._spent = spent_under(trace)
        self._messages: dict[str | None, list[TranscriptMessage]] = defaultdict(list)
        self._positions: dict[str | None, int] = {}
        main = self._messages[None]
        # A program's tool calls may have no span, from which to load their whole values later.
        whole = not Agents(trace).is_session
        for message in read_conversation(trace, *resolvers, edits, whole=whole):
            if message.kind not in ("thinking", "injected") or message.name == "instructions":
                self._messages[message.parent].append(message)
                self._positions.setdefault(message.span, len(main) - 1)

    def outline(self) -> dict[str, Any]:
        """Return the pages' checksums, the turns and the changes.

        `at` counts the main agent's messages. A sub-agent's work is at that sub-agent's message.
        """
        changes = self._changes
        return {
            "page_size": PAGE_SIZE,
            "pages": self._checksums(None),
            "turns": [
                {"at": at, "turn": message.turn, "text": one_line(message.text, 120)}
                for at, message in enumerate(self._messages[None])
                if message.kind == "prompt"
            ],
            "files": [asdict(file) | {"at": self._where(file.spans)} for file in changes.files],
            "commits": [
                asdict(commit) | {"at": self._where([commit.span])} for commit in changes.commits
            ],
            "pull_requests": changes.pull_requests,
            "resume": resume_command(self._trace.root),
        }

    def page(self, number: int, agent: str | None = None) -> Page:
        """Return a page, of which the first is 1. One past the end is empty."""
        messages = self._messages.get(agent, [])[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
        markdown = MarkdownRenderer()
        return Page([self._entry(message, markdown) for message in messages])

    def page_numbers(self) -> Iterator[tuple[int, str | None]]:
        """Yield the arguments of `page` for every page, with those of sub-agents."""
        for agent, messages in self._messages.items():
            yield from ((start // PAGE_SIZE + 1, agent) for start in _page_starts(messages))

    def _where(self, spans: Iterable[str | None]) -> list[int]:
        return sorted({self._positions[span] for span in spans if span in self._positions})

    def _checksums(self, agent: str | None) -> list[int]:
        """Return a checksum of each page, which also covers the sub-agents on it."""
        messages = self._messages.get(agent, [])
        pages = (messages[start : start + PAGE_SIZE] for start in _page_starts(messages))
        return [
            zlib.crc32(msgspec.json.encode([page, [self._inner_pages(m) for m in page]]))
            for page in pages
        ]

    def _inner_pages(self, message: TranscriptMessage) -> list[int]:
        return self._checksums(message.span) if message.kind == "agent" else []

    def _entry(self, message: TranscriptMessage, markdown: MarkdownRenderer) -> dict[str, Any]:
        entry: dict[str, Any] = {"kind": message.kind, "span": message.span}
        if message.kind in ("prompt", "reply"):
            entry |= {"turn": message.turn, "start": format_timestamp(message.start_us)}
            return entry | {"text": message.text, "nodes": markdown.render(message.text)}
        entry["status"] = "error" if message.check == "failed" else message.status
        if message.kind in ("notice", "injected"):
            return entry | {"text": message.text, "line": one_line(message.text, _MAX_LINE)}
        name = one_line(message.name or "")
        entry |= {
            "name": name,
            "request": message.text.removeprefix(name).strip(),
            "error": message.error and one_line(message.error, _MAX_LINE),
            "check": message.check,
            "duration": message.duration_ms is not None and units.duration(message.duration_ms),
        }
        if message.kind == "agent":
            return entry | {
                "task": message.task,
                "task_nodes": markdown.render(message.task or ""),
                "answer": markdown.render(message.result or ""),
                "tool_calls": message.tool_calls,
                "spent": self._spent[message.span].cell().text,
                "pages": self._inner_pages(message),
            }
        span = self._trace.by_id[message.span]
        return entry | {
            "edits": list(map(_edit, message.edits)),
            "has_span": span.kind != "model",
            "values": self._values_not_in(span, message),
        }

    def _values_not_in(self, span: Span, call: TranscriptMessage) -> list[tuple[str, str]]:
        """Return a tool call's arguments and result, where only the model's messages have them."""
        is_own = span.kind != "model"
        has_input = is_own and ("input" in span.data or caption(span, self._trace.root))
        has_output = is_own and ("output" in span.data or "result" in span.data)
        values = {
            "input": not has_input and call.arguments,
            "output": not has_output and call.result,
        }
        return [(key, text) for key, text in values.items() if text]


def _page_starts(messages: list[TranscriptMessage]) -> range:
    return range(0, len(messages), PAGE_SIZE)


def _edit(edit: Edit) -> dict[str, Any]:
    lines = highlight_diff(edit.diff, edit.path) if edit.diff else []
    fields = {key: getattr(edit, key) for key in ("path", "added", "removed")}
    return fields | {"deleted": edit.deletes_file, "lines": lines}
