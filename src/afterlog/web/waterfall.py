"""A whole run as the rows that the viewer draws."""

from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from afterlog.analysis.calls import second_reports
from afterlog.analysis.captions import first_words
from afterlog.analysis.conversation.agents import is_session
from afterlog.analysis.failures import Failures
from afterlog.analysis.outcomes import requested_tools, result_start
from afterlog.model.catalog import EventType
from afterlog.model.fatal_error import fatal_path
from afterlog.model.rows import OPEN_STATUSES, Event, Span
from afterlog.model.trace import Trace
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
    series: str | None = None
    findings: int | None = None
    artifacts: int = 0
    check: str | None = None
    check_kinds: tuple[str, ...] = ()
    tokens: int | None = None
    cost_usd: float | None = None


class Waterfall(Struct):
    """`rows` are in tree order. `idle` has the long stretches that are best drawn short.

    Each is a start, an end, and its length as text. `fatal` is the span whose error ended the run.
    `is_session` says that the run is a coding agent's session.
    """

    is_formatted: ClassVar[bool] = True

    run: dict[str, Any]
    rows: list[WaterfallRow]
    idle: list[tuple[float, float, str]]
    heading: dict[str, Any]
    fatal: str | None
    is_session: bool


def build_waterfall(trace: Trace, catalog: Mapping[str, EventType]) -> Waterfall:
    """Return a row for each span and event, with failures and cost added up under each span."""
    run_start_us = trace.run.start_us
    rows = {span.id: _span_row(span, trace) for span in trace.spans}
    for failure in Failures(trace).origins():
        rows[failure.span.id].failure = one_line(failure.message)
    for span in reversed(trace.spans[1:]):
        row = rows[span.id]
        rows[span.parent or ""].failures_inside += row.failures_inside + bool(row.failure)
    for key, spent in spent_under(trace).items():
        if key in rows and spent.tokens:
            row = rows[key]
            row.tokens, row.cost_usd = spent.tokens, spent.usd if spent.priced else None
            row.spent = (
                units.cost(row.cost_usd, spent.lower_bound) or f"{units.count(row.tokens)} tok"
            )
    for second, span in second_reports(trace).items():
        rows[span.id].also.append(second)
    idle = [
        ((a - run_start_us) / 1000, (b - run_start_us) / 1000, units.duration((b - a) / 1000))
        for a, b in idle_stretches(trace, trace.root)
    ]
    ordered = [
        replace(rows[item.id], depth=depth)
        if isinstance(item, Span)
        else _event_row(item, depth, run_start_us, catalog)
        for depth, item in in_order(trace, trace.root)
    ]
    path = fatal_path(trace.root, trace.children)
    fatal = path[-1].id if path else None
    return Waterfall(
        with_figures(trace.run), ordered, idle, run_heading(trace), fatal, is_session(trace)
    )


def _span_row(span: Span, trace: Trace) -> WaterfallRow:
    run_start_us = trace.run.start_us
    start, end = (span.start_us - run_start_us) / 1000, (span.end_us - run_start_us) / 1000
    status = shown_status(span)
    row = WaterfallRow(span.id, span.depth, span.kind, one_line(span.name), start, end, status)
    if span.kind == "model":
        row.result = requested_tools(span) or None
        row.argument = _model_caption(span, trace.run.model, has_tools=bool(row.result)) or None
    else:
        row.argument = shown_argument(span, trace.root) or None
        row.result = result_start(span) or None
    row.failure = check_failure(trace, span)
    row.duration = _duration(span)
    row.artifacts = len(span.artifacts)
    row.check, row.check_kinds = span.check, span.check_kinds
    if span.attempt:
        limit = span.data.get("limit")
        row.attempt, row.series = span.attempt, span.series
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
    return one_line(" · ".join(filter(None, (call.model if is_named else None, reply))))


def _event_row(
    event: Event, depth: int, run_start_us: int, catalog: Mapping[str, EventType]
) -> WaterfallRow:
    at = (event.ts_us - run_start_us) / 1000
    return WaterfallRow(
        event.id, depth, "event", event.type, at, at, "ok", event_text(event, catalog)
    )
