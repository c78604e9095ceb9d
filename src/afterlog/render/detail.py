"""Renders one span in full."""

from collections.abc import Iterator, Mapping
from typing import Any

from afterlog.model.catalog import CATALOG, EventType
from afterlog.model.ids import short_id
from afterlog.model.records import TOKEN_FIELDS
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref, one_line, text_of
from afterlog.render import units
from afterlog.render.outline import outline
from afterlog.render.steps import status_mark, title
from afterlog.render.text import Block, Column, Line, Paragraph, Styled, Table
from afterlog.render.tree import tree

_MAX_INLINE_LENGTH = 72
_FACT_LINES = 8


def detail(
    trace: Trace,
    span: Span,
    *,
    width: int = 120,
    catalog: Mapping[str, EventType] = CATALOG,
    inside: bool = True,
) -> Iterator[Block]:
    """Render a span's facts, error, findings, data and artifacts.

    Args:
        trace: The run that it is in.
        span: The span, with its stored content loaded.
        width: The screen's width in cells.
        catalog: How to display each type of event.
        inside: Whether to add the tree under the span.
    """
    yield Line([*status_mark(span), *title(span, trace.root)])
    yield from _facts(trace, span)
    if span.error:
        yield from _section("error")
        yield Paragraph(span.error, 2, units.STATUS_STYLES[span.status])
    if span.findings is not None:
        yield from _section("findings")
        lines = (
            f"{finding.rule}: {finding.message}" if finding.message else finding.rule
            for finding in span.findings
        )
        yield Paragraph("\n".join(lines) or "none", 2)
    if span.data:
        yield from _section("data")
        yield from value_blocks(span.data, 2)
    if span.artifacts:
        yield from _section("artifacts")
        rows = [
            [artifact.name, artifact.format, units.size(artifact.size)]
            for artifact in span.artifacts
        ]
        yield Table([Column(), Column(), Column(right=True)], rows, indent=2)
    if inside and (trace.children(span) or any(event.span == span.id for event in trace.events)):
        yield from _section("inside")
        yield from tree(trace, outline(trace, span), catalog, width)


def value_blocks(value: Any, indent: int = 0) -> Iterator[Block]:
    """Lay out a value like YAML, with text as it was written and not as JSON escapes it."""
    if _is_compound(value):
        for key, item in value.items() if type(value) is dict else _labelled_items(value):
            label = Styled(f"{' ' * indent}{key}:", "dim")
            text = None if _is_compound(item) else text_of(item)
            if text is not None and len(text) <= _MAX_INLINE_LENGTH and "\n" not in text:
                yield Line([label, " ", text], never_cut=True)
            else:
                yield Line(label, never_cut=True)
                yield from value_blocks(item, indent + 2)
    else:
        yield Paragraph(text_of(value), indent)


def _is_compound(value: Any) -> bool:
    if type(value) is list:
        nested = any(isinstance(item, dict | list | bytes) for item in value)
        return nested or len(text_of(value)) > _MAX_INLINE_LENGTH
    return type(value) is dict and bool(value) and not is_ref(value)


def _labelled_items(items: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield (label, value) for a list's items. The label is a role, a type or a number."""
    for number, item in enumerate(items, 1):
        match item:
            case {"role": str(role), "content": content, **rest} if not rest:
                yield role, content
            case {"name": str(name), **rest} if not rest:
                yield str(number), name
            case {"role": str(role), **rest} | {"type": str(role), **rest}:
                yield role, next(iter(rest.values())) if len(rest) == 1 else rest
            case _:
                yield str(number), item


def _facts(trace: Trace, span: Span) -> Iterator[Line]:
    path = [one_line(ancestor.name, 40) for ancestor in trace.ancestors(span)][:8]
    counts = ((name, getattr(span.usage, name, None)) for name in TOKEN_FIELDS)
    tokens = ", ".join(
        f"{count:,} {name}"
        for name, count in counts
        if count or (count == 0 and name in ("input", "output"))
    )
    cost = units.money(span.cost_usd) + ("+" if span.cost_usd and span.lower_bound else "")
    lower_bound = " (output is a lower bound)" if span.usage and span.usage.partial else ""
    facts: dict[str, str | Styled | None] = {
        "span": f"{span.id} in run {short_id(span.run)}",
        "kind": span.kind,
        "status": units.status(span.status),
        "check": ": ".join(filter(None, (span.check, span.check and span.check_line))),
        "start": units.local_time(span.start_us, "%Y-%m-%d %H:%M:%S.%f")[:-3],
        "duration": units.duration(span.duration_ms),
        "under": " › ".join(reversed(path)),
        "source": span.source,
        "tokens": tokens + lower_bound,
        "cost": "counted elsewhere" if span.duplicate and tokens else cost,
    }
    rows = ((f"  {name:10}", value) for name, value in facts.items() if value)
    return (Line([Styled(label, "dim"), value], lines=_FACT_LINES) for label, value in rows)


def _section(name: str) -> list[Block]:
    return [Line(), Line(Styled(name, "bold"))]
