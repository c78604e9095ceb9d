"""The tools that look into one run."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from afterlog.mcp.reply import WIDTH, Reply, call, fits, plain
from afterlog.mcp.tool import Count, Reader, Run, nothing
from afterlog.model import rows
from afterlog.model.errors import NotFoundError
from afterlog.model.trace import Trace
from afterlog.operations.store import Store
from afterlog.render import outline
from afterlog.render.artifacts import artifacts_table, indented
from afterlog.render.detail import detail, value_blocks
from afterlog.render.show import heading
from afterlog.render.text import Paragraph
from afterlog.render.tree import tree

_FOLDS = (outline.FITS, 80, 40, 20)
_SHORTEST_VALUE = 200
_PADDING = re.compile(r"(?m)^(\S* [ │]*)| {3,}")  # the group is an id and its indentation


class Outline(Reader, kw_only=True):
    """Show a run as a tree of its spans and events, with ids, durations, cost and errors.

    A long run is folded around what failed, what is open, what was slow and how it ended.
    """

    run: Run = None
    span: Annotated[str | None, Meta(description="Only the tree under this span.")] = None
    all: Annotated[bool, Meta(description="Fold nothing; a long tree comes in parts.")] = False

    def answer(self, store: Store) -> Reply:
        trace = store.trace(self.run)
        top = trace.span(self.span) if self.span else trace.root
        for most in (None,) if self.all else _FOLDS:
            shown = outline.outline(trace, top, most)
            steps = tree(trace, shown, store.catalog)
            compact = _PADDING.sub(lambda gap: gap[1] or "  ", plain(steps))
            data = f"{plain(heading(trace.run))}\n{compact}"
            if fits(data, self.max_tokens):
                break
        spans = list(trace.subtree(top))
        worst = next((one for one in reversed(spans) if one.status != "ok"), spans[-1])
        notes = [f"One span in full, by its id on the left: {call('span', trace.run.id, worst.id)}"]
        if any(row.folded for row in shown):
            every = call("outline", trace.run.id, self.span and top.id, all=True)
            notes.insert(0, f"Left out: the rows marked ⋯. Give a parent's span, or use: {every}")
        return Reply(data, notes)


class Span(Reader, kw_only=True):
    """Show one span: its error, arguments or prompt, output, tokens, findings and artifacts.

    Long values lose their middle. Name one as `field` to read it whole.
    """

    span: Annotated[str, Meta(description="A span's id, or its start.")]
    run: Run = None
    field: Annotated[
        str | None, Meta(description="One value, such as output, error or input[2].content.")
    ] = None

    def answer(self, store: Store) -> Reply:
        trace = store.trace(self.run)
        (span,) = store.whole([trace.span(self.span)], trace)
        if self.field:
            return Reply(plain(value_blocks(_field(span, self.field))))
        return span_reply(trace, span, self.max_tokens)


class Artifact(Reader, kw_only=True):
    """Read a slice of an artifact, such as a brief or a draft. With no name, list the artifacts.

    Of several with one name, it reads the last. Binary content comes as base64.
    """

    run: Run = None
    name: str | None = None
    span: Annotated[str | None, Meta(description="Only in this span, or under it.")] = None
    attempt: Annotated[Count | None, Meta(description="Only in the attempt of this number.")] = None

    def answer(self, store: Store) -> Reply:
        if self.name is None:
            if found := store.artifacts(self.run, span=self.span, attempt=self.attempt):
                return Reply(plain([artifacts_table(found)]), ["To read one, give name and span."])
            return nothing("artifacts match", store, "Prompts and outputs are fields: use span.")
        content = store.artifact(self.run, self.name, span=self.span, attempt=self.attempt)
        if isinstance(content, bytes):
            return Reply(b64encode(content).decode(), [f"Base64 of {len(content):,} binary bytes."])
        if not isinstance(content, str):
            content = indented(content)
        return Reply(plain([Paragraph(content)]), [] if content.strip() else ["It is blank."])


def span_reply(trace: Trace, span: rows.Span, tokens: int) -> Reply:
    """The span, with its longest values shortened until every field has a place."""
    texts = {key: plain(value_blocks(value)) for key, value in span.data.items()}
    for most in _lengths(tokens * 4):
        long = {key: _shortened(text, most) for key, text in texts.items() if len(text) > most}
        error = span.error and _shortened(span.error, most)
        shown = replace(span, data=span.data | long, error=error)
        data = plain(detail(trace, shown, width=WIDTH, inside=False))
        if fits(data, tokens):
            break
    notes = []
    if long or error != span.error:
        field = next((key for key in ("output", "input") if key in long), "NAME")
        whole = call("span", trace.run.id, span.id, field=field)
        notes.append(f"Left out: the middle of long values. For one whole, by its name: {whole}")
    if trace.children(span) or any(event.span == span.id for event in trace.events):
        inside = call("outline", trace.run.id, span.id)
        notes.append(f"Left out: the spans and events inside it. For those: {inside}")
    if span.artifacts:
        notes.append(f"To read one: {call('artifact', trace.run.id, span.id, name='NAME')}")
    return Reply(data, notes)


def _lengths(most: int) -> Iterator[int]:
    while most > _SHORTEST_VALUE:
        yield most
        most = most * 3 // 4


def _shortened(text: str, most: int) -> str:
    """More of the end is kept: that is where a failure, or the latest message, is."""
    if len(text) <= most:
        return text
    gap = f"\n[… {len(text) - most:,} characters left out …]\n"
    return text[: most // 3] + gap + text[most // 3 - most :]


def _field(span: rows.Span, path: str) -> Any:
    """The value at a path as `search` spells it. A key may itself hold dots."""
    value: Any = {"name": span.name} | span.data | ({"error": span.error} if span.error else {})
    rest = "." + path.removeprefix("data.") if path not in value else "." + path
    while rest:
        if isinstance(value, list):
            steps = {f"[{at}]": item for at, item in enumerate(value)}
        else:
            steps = {f".{k}": item for k, item in value.items()} if type(value) is dict else {}
        fitting = [step for step in steps if f"{rest}.".startswith((f"{step}.", f"{step}["))]
        if not fitting:
            known = ", ".join(step.removeprefix(".") for step in list(steps)[:30]) or "none"
            raise NotFoundError(f"The span has no field {path!r}. The fields there are: {known}.")
        step = max(fitting, key=len)
        value, rest = steps[step], rest[len(step) :]
    return value
