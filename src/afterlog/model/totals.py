"""A run's totals, computed from its spans."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter

from afterlog.model.fatal_error import fatal_error
from afterlog.model.records import TOKEN_FIELDS, Usage
from afterlog.model.rows import TOOL_KINDS, Event, Run, Span, StatedTotal, Tokens, UsageRow
from afterlog.model.stated import statements
from afterlog.model.times import QUARTER_HOUR
from afterlog.model.tree import SYNTHETIC_ROOT_ID

PRICE_STEPS = (0, 32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)
"""The input sizes above which some model's prices change."""

_token_counts = attrgetter(*TOKEN_FIELDS)
_NO_USAGE = Usage()


def run_totals(
    spans: list[Span], events: Sequence[Event], scope: str, branch: str | None = None
) -> tuple[Run, list[UsageRow]]:
    """Return a run with its totals, and the usage of its model calls.

    Args:
        spans: The run's spans in tree order.
        events: Its events. The first and the last are enough.
        scope: The scope to use if no span names one.
        branch: The git branch of the model calls that name none.
    """
    root = spans[0]
    run = Run(
        id=root.run,
        name=root.name,
        scope=scope,
        status=root.status,
        start_us=min([span.start_us for span in spans]),
        end_us=max([span.end_us for span in spans]),
        session=root.label("session_run"),
        error=fatal_error(spans),
        spans=len(spans) - 1 if root.id == SYNTHETIC_ROOT_ID else len(spans),
    )
    if root.status == "unfinished" and events:
        run.end_us = max(run.end_us, *(event.ts_us for event in events))
    _add_names(run, spans)
    run.tool_calls, run.tool_errors, run.tool_cancelled = count_tool_calls(spans)
    calls = [span for span in spans if span.usage or span.kind == "model"]
    run.model = _main_model(calls) or root.model
    rows = usage_rows(calls, run.scope, branch)
    counted = [row for row in rows if row.state == "counted"]
    run.model_calls = sum(row.calls for row in counted)
    run.model_calls_without_usage = sum(row.calls for row in rows if row.state == "no usage")
    run.tokens = sum_tokens(counted)
    run.from_otlp = any("otel.resource" in span.data for span in spans if span.depth < 2)
    run.stated_totals = tuple(
        StatedTotal(model, usd, tokens, usage_rows(covered, "", branch))
        for model, usd, tokens, covered in statements(root, calls)
    )
    return run, rows


def usage_rows(calls: Iterable[Span], scope: str, branch: str | None = None) -> list[UsageRow]:
    """Add up model calls, into one row for each group that has the same price and git branch.

    `branch` is that of the calls that name none.
    """
    rows: dict[tuple[int, int, str, str, str, str, str], UsageRow] = {}
    for span in calls:
        usage, model = span.usage or _NO_USAGE, span.model
        provider, tier = span.seller, span.tier
        uncached, read, written = usage.input or 0, usage.cache_read or 0, usage.cache_write or 0
        at_us = span.start_us - span.start_us % QUARTER_HOUR
        context = PRICE_STEPS[bisect_left(PRICE_STEPS, input_per_call(span), 1) - 1]
        state = "duplicate" if span.duplicate else "counted" if span.usage else "no usage"
        call_branch = span.label("branch") or branch
        key = at_us, context, state, model or "", provider or "", tier or "", call_branch or ""
        if not (row := rows.get(key)):
            row = UsageRow(span.run, scope, model, provider, tier, at_us, context, state)  # type: ignore[arg-type]
            row.branch, rows[key] = call_branch, row
        row.calls += not _covered_calls(span)
        row.partial_calls += usage.partial
        row.input += uncached
        row.output += usage.output or 0
        row.cache_read += read
        row.cache_write += written
        row.web_searches += span.web_searches
        row.cache_write_1h += usage.cache_write_1h or 0
    return [rows[key] for key in sorted(rows)]


def input_per_call(span: Span) -> int:
    """Return the input tokens, cached or not, that decide a call's rates. Of a total, the mean."""
    usage = span.usage or _NO_USAGE
    size = (usage.input or 0) + (usage.cache_read or 0) + (usage.cache_write or 0)
    return size // (_covered_calls(span) or 1)


def _covered_calls(span: Span) -> int:
    """Return how many calls a total is of, when they have spans of their own. Otherwise 0."""
    count = span.data.get("covers_calls")
    return count if type(count) is int and count > 0 else 0


def sum_tokens(rows: Sequence[UsageRow]) -> Tokens:
    """Return the sum of the rows' tokens. With no rows, every count is None."""
    return Tokens(*map(sum, zip(*map(_token_counts, rows), strict=True)))


def count_tool_calls(spans: Iterable[Span]) -> tuple[int, int, int]:
    """Return how many tool calls there are, and how many of them failed and were cancelled."""
    statuses = [s.status for s in spans if s.kind in TOOL_KINDS and not (s.duplicate and s.call)]
    return len(statuses), statuses.count("error"), statuses.count("cancelled")


def _main_model(calls: list[Span]) -> str | None:
    """Return the model that did most among the calls nearest the root.

    Deeper calls are a sub-agent's, whose model is not the run's, nor is that of a call that is
    `aside` from the conversation. Of two that did equally much, the first to be called wins.
    """
    counted = [span for span in calls if span.model and not span.duplicate]
    candidates = [span for span in counted if "aside" not in span.data] or counted or calls
    top = min([span.depth for span in candidates], default=0)
    work: dict[str, int] = {}
    first_call_us: dict[str, int] = {}
    for span in candidates:
        if span.depth == top and (model := span.model):
            work[model] = work.get(model, 0) + 1 + ((span.usage or _NO_USAGE).output or 0)
            first_call_us[model] = min(first_call_us.get(model, span.start_us), span.start_us)
    return max(work, key=lambda model: (work[model], -first_call_us[model], model), default=None)


def _add_names(run: Run, spans: list[Span]) -> None:
    """Set the run's scope, host, agents and open writers, in the order that the tree has them."""
    scope = host = None
    agents, writers = {}, {}
    for span in spans:
        if scope is None:
            scope = span.scope
        if host is None and span.writer:
            host = span.writer.host
        if span.agent:
            agents[span.agent] = True
        if span.status == "unfinished" and span.id != SYNTHETIC_ROOT_ID:
            run.open_spans += 1
            if span.writer:
                writers[span.writer] = True
    run.scope = run.scope if scope is None else scope
    run.host = spans[0].label("host") if host is None else host
    run.agents, run.writers = tuple(agents), tuple(writers)
