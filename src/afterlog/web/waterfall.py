"""A whole run as the rows that the viewer draws."""

from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import Struct

from afterlog.analysis.calls import second_reports
from afterlog.analysis.captions import first_words
from afterlog.analysis.conversation.agents import is_session
from afterlog.analysis.failures import Failures
from afterlog.analysis.outcomes import requested_tools, result_start
from afterlog.model.catalog import EventType
from afterlog.model.fatal_error import fatal_path
from afterlog.model.rows import OPEN_STATUSES, Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import REPLAY_OF
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.events import event_text
from afterlog.render.outline import in_order
from afterlog.render.spending import spent_under
from afterlog.render.steps import check_failure, shown_argument, shown_status
from afterlog.render.timeline import idle_stretches
from afterlog.web.figures import with_figures
from afterlog.web.heading import run_heading


class WaterfallRow(Struct, omit_defaults=True, gc=False):
    """A span or, with the kind `event`, an event. Times are milliseconds since the run began.

    A failure began in a row that has `failure`, and `failures_inside` counts those under a row.
    `result` is the start of a tool's result, or the tools that a model asked for. `also` has the
    ids of other spans that report the same model call, and have no row.
    `findings` is a count, or None if no check ran. `duration` and `spent` are text to show.
    `tokens` and `cost_usd` include the calls under a row; there is a cost only if all have a price.
    """

    id: str
    depth: int
    kind: str
    name: str
    start: float
    end: float
    status: str = "ok"
    argument: str | None = None
    result: str | None = None
    also: list[str] = []
    duration: str | None = None
    spent: str | None = None
    failure: str | None = None
    failures_inside: int = 0
    attempt: int | None = None
    limit: int | None = None
    findings: int | None = None
    artifacts: int = 0
    is_replayed: bool = False
    check: str | None = None
    check_kinds: tuple[str, ...] = ()
    tokens: int | None = None
    cost_usd: float | None = None


class Waterfall(Struct):
    """`rows` are in tree order. `idle` has the long stretches that are best drawn short.

    Each is a start, an end, and its length as text. `fatal` is the span whose error ended the run.
    `is_session` says that the run is a coding agent's session, and `is_cut` that it has more rows.
    """

    is_formatted: ClassVar[bool] = True

    run: dict[str, Any]
    rows: list[WaterfallRow]
    idle: list[tuple[float, float, str]]
    heading: dict[str, Any]
    fatal: str | None
    is_session: bool
    is_cut: bool


def build_waterfall(
    trace: Trace, catalog: Mapping[str, EventType], first: int | None = None
) -> Waterfall:
    """Return a row for each span and event, with failures and cost added up under each span.

    With `first`, it gives only that many rows, unless the run opens at the span that ended it.
    """
    run, path = trace.run, fatal_path(trace.root, trace.children)
    items = list(in_order(trace, trace.root))
    shown = items if path or run.status == "crashed" else items[:first]
    rows = [
        _span_row(item, depth, trace)
        if isinstance(item, Span)
        else _event_row(item, depth, run.start_us, catalog)
        for depth, item in shown
    ]
    _add_totals({row.id: row for row in rows}, trace)
    idle = [
        ((a - run.start_us) / 1000, (b - run.start_us) / 1000, units.duration((b - a) / 1000))
        for a, b in idle_stretches(trace, trace.root)
    ]
    return Waterfall(
        run=with_figures(run),
        rows=rows,
        idle=idle,
        heading=run_heading(trace),
        fatal=path[-1].id if path else None,
        is_session=is_session(trace),
        is_cut=len(shown) < len(items),
    )


def _add_totals(rows: dict[str, WaterfallRow], trace: Trace) -> None:
    """Fill in what takes the whole run to work out: failures, costs and second reports."""
    failures = {failure.span.id: failure.message for failure in Failures(trace).origins()}
    inside: dict[str | None, int] = {}
    for span in reversed(trace.spans):
        if span.id in failures or span.id in inside or span.check == "failed":
            is_failure = span.id in failures or bool(check_failure(trace, span))
            inside[span.parent] = inside.get(span.parent, 0) + inside.get(span.id, 0) + is_failure
    spending = spent_under(trace)
    for key, row in rows.items():
        row.failures_inside = inside.get(key, 0)
        if key in failures:
            row.failure = one_line(failures[key])
        if (spent := spending.get(key)) and spent.tokens:
            row.tokens, row.cost_usd = spent.tokens, spent.usd if spent.priced else None
            cost = units.cost(row.cost_usd, spent.lower_bound)
            row.spent = cost or f"{units.count(row.tokens)} tok"
    for second, span in second_reports(trace).items():
        if span.id in rows:
            rows[span.id].also.append(second)


def _span_row(span: Span, depth: int, trace: Trace) -> WaterfallRow:
    run_start_us = trace.run.start_us
    start, end = (span.start_us - run_start_us) / 1000, (span.end_us - run_start_us) / 1000
    row = WaterfallRow(span.id, depth, span.kind, one_line(span.name), start, end)
    if span.kind == "model":
        row.is_replayed = bool(span.label(REPLAY_OF))
        row.result = requested_tools(span) or None
        row.argument = _model_caption(span, trace.run.model, has_tools=bool(row.result)) or None
    else:
        row.argument = shown_argument(span, trace.root) or None
        row.result = result_start(span) or None
    row.status, row.failure = shown_status(span), check_failure(trace, span)
    row.duration = _duration(span)
    row.artifacts = len(span.artifacts)
    row.check, row.check_kinds = span.check, span.check_kinds
    if span.attempt:
        limit = span.data.get("limit")
        row.attempt = span.attempt
        row.limit = limit if type(limit) is int else None
    if span.findings is not None:
        row.findings = len(span.findings)
    return row


def _duration(span: Span) -> str:
    """Format a span's length, with a `+` if it has not ended."""
    if span.status in OPEN_STATUSES and span.end_us > span.start_us:
        return f"{units.duration((span.end_us - span.start_us) / 1000)}+"
    return units.duration(span.duration_ms)


def _model_caption(call: Span, usual_model: str | None, *, has_tools: bool) -> str:
    """Return the start of a call's reply, after its model's name if that is not the usual one.

    A call with nothing else to show has its model's name in any case.
    """
    reply = first_words(call.data.get("output"))
    is_named = call.model != usual_model or not (reply or has_tools)
    if call.model and is_named:
        return one_line(f"{call.model} · {reply}" if reply else call.model)
    return one_line(reply)


def _event_row(
    event: Event, depth: int, run_start_us: int, catalog: Mapping[str, EventType]
) -> WaterfallRow:
    at = (event.ts_us - run_start_us) / 1000
    return WaterfallRow(
        event.id, depth, "event", event.type, at, at, "ok", event_text(event, catalog)
    )
