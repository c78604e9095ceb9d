"""The tools that look into one run."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from afterlog.mcp.operation_tool import OperationTool, tool_for
from afterlog.mcp.reply import WIDTH, Reply, call, fits, plain
from afterlog.mcp.tool import Reader, no_results
from afterlog.model import rows
from afterlog.model.errors import NotFoundError
from afterlog.model.trace import Trace
from afterlog.operations.reading.artifact import ArtifactList, artifact
from afterlog.operations.reading.show import show, trace_to_show
from afterlog.operations.store import Store
from afterlog.render import outline
from afterlog.render.artifacts import artifacts_table, indented_json
from afterlog.render.detail import detail, value_blocks
from afterlog.render.show import heading
from afterlog.render.text import Paragraph
from afterlog.render.tree import tree

_ROW_LIMITS = (outline.MAX_UNFOLDED_ROWS, 80, 40, 20)
_SHORTEST_VALUE = 200
_ID_AND_INDENT = r"^(\S* [ │]*)"
_PADDING = re.compile(_ID_AND_INDENT + "| {3,}", re.MULTILINE)


@tool_for(show)
class Outline(OperationTool, kw_only=True):
    """Show a run as a tree of its spans and events, with ids, durations, cost and errors.

    A long run is folded around what failed, what is open, what was slow and how it ended.
    """

    span: Annotated[str | None, Meta(description="Only the tree under this span.")] = None
    all: Annotated[bool, Meta(description="Fold nothing; a long tree comes in parts.")] = False

    def answer(self, store: Store) -> Reply:
        trace = store.call(trace_to_show, self.request())
        top = trace.span(self.span) if self.span else trace.root
        for max_rows in (None,) if self.all else _ROW_LIMITS:
            listed = outline.outline(trace, top, max_rows)
            steps = tree(trace, listed, store.catalog)
            compact = _PADDING.sub(lambda gap: gap[1] or "  ", plain(steps))
            data = f"{plain(heading(trace.run))}\n{compact}"
            if fits(data, self.max_tokens):
                break
        spans = list(trace.subtree(top))
        worst = next((span for span in reversed(spans) if span.status != "ok"), spans[-1])
        notes = [f"One span in full, by its id on the left: {call('span', trace.run.id, worst.id)}"]
        if any(row.folded for row in listed):
            unfolded = call("outline", trace.run.id, self.span and top.id, all=True)
            notes.insert(
                0, f"Left out: the rows marked ⋯. Give a parent's span, or use: {unfolded}"
            )
        return Reply(data, notes)


class Span(Reader, kw_only=True):
    """Show one span: its error, arguments or prompt, output, tokens, findings and artifacts.

    Long values lose their middle. Name one as `field` to read it whole.
    """

    span: Annotated[str, Meta(description="A span's id, or its start.")]
    run: Annotated[
        str | None, Meta(description="A run's id, or its start. Default: the latest run.")
    ] = None
    field: Annotated[
        str | None, Meta(description="One value, such as output, error or input[2].content.")
    ] = None

    def answer(self, store: Store) -> Reply:
        trace = store.trace(self.run)
        (span,) = store.whole([trace.span(self.span)], trace)
        if self.field:
            return Reply(plain(value_blocks(_field(span, self.field))))
        return span_reply(trace, span, self.max_tokens)


@tool_for(artifact)
class Artifact(OperationTool):
    def answer(self, store: Store) -> Reply:
        result = self.result(store)
        if isinstance(result, ArtifactList):
            if not result.artifacts:
                advice = "Prompts and outputs are fields: use span."
                return no_results("artifacts match", store, advice)
            table = artifacts_table(result.artifacts)
            return Reply(plain([table]), ["To read one, give name and span."])
        content = result.content
        if isinstance(content, bytes):
            return Reply(b64encode(content).decode(), [f"Base64 of {len(content):,} binary bytes."])
        if not isinstance(content, str):
            content = indented_json(content)
        return Reply(plain([Paragraph(content)]), [] if content.strip() else ["It is blank."])


def span_reply(trace: Trace, span: rows.Span, tokens: int) -> Reply:
    """Return the span as text, with its longest values shortened until it fits in `tokens`."""
    texts = {key: plain(value_blocks(value)) for key, value in span.data.items()}
    for max_length in _shrinking_lengths(tokens * 4):
        shortened = {
            key: _shortened(text, max_length)
            for key, text in texts.items()
            if len(text) > max_length
        }
        error = span.error and _shortened(span.error, max_length)
        abridged = replace(span, data=span.data | shortened, error=error)
        data = plain(detail(trace, abridged, width=WIDTH, inside=False))
        if fits(data, tokens):
            break
    notes = []
    if shortened or error != span.error:
        field = next((key for key in ("output", "input") if key in shortened), "NAME")
        suggestion = call("span", trace.run.id, span.id, field=field)
        notes.append(
            f"Left out: the middle of long values. For one whole, by its name: {suggestion}"
        )
    if trace.children(span) or any(event.span == span.id for event in trace.events):
        inside = call("outline", trace.run.id, span.id)
        notes.append(f"Left out: the spans and events inside it. For those: {inside}")
    if span.artifacts:
        notes.append(f"To read one: {call('artifact', trace.run.id, span.id, name='NAME')}")
    return Reply(data, notes)


def _shrinking_lengths(max_length: int) -> Iterator[int]:
    while max_length > _SHORTEST_VALUE:
        yield max_length
        max_length = max_length * 3 // 4


def _shortened(text: str, max_length: int) -> str:
    """Cut out the middle. More of the end is kept: a failure or the latest message is there."""
    if len(text) <= max_length:
        return text
    gap = f"\n[… {len(text) - max_length:,} characters left out …]\n"
    return text[: max_length // 3] + gap + text[max_length // 3 - max_length :]


def _field(span: rows.Span, path: str) -> Any:
    """Return the value at a path as `search` prints it. A key may itself hold dots."""
    value: Any = {"name": span.name} | span.data | ({"error": span.error} if span.error else {})
    rest = "." + path.removeprefix("data.") if path not in value else "." + path
    while rest:
        if isinstance(value, list):
            steps = {f"[{position}]": item for position, item in enumerate(value)}
        else:
            steps = {f".{k}": item for k, item in value.items()} if type(value) is dict else {}
        matching = [step for step in steps if f"{rest}.".startswith((f"{step}.", f"{step}["))]
        if not matching:
            known = ", ".join(step.removeprefix(".") for step in list(steps)[:30]) or "none"
            raise NotFoundError(f"The span has no field {path!r}. The fields there are: {known}.")
        step = max(matching, key=len)
        value, rest = steps[step], rest[len(step) :]
    return value
