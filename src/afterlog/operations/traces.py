"""Loading a run's spans and events, and the large values that they refer to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from msgspec.structs import replace

from afterlog.config.symptoms import read_check_settings
from afterlog.formats.agents import tool_role
from afterlog.model.rows import Run, Span
from afterlog.model.sessions import nest_runs
from afterlog.model.totals import count_tool_calls
from afterlog.model.trace import Trace, resolve_span_statuses
from afterlog.model.values import citing_messages
from afterlog.operations.context import StoreContext
from afterlog.operations.run_lookup import find_run, run_trees
from afterlog.storage.content import Resolver
from afterlog.storage.shared_lists import SharingResolver, TailReader


def find_trace(context: StoreContext, run: str | None, *, content: bool = False) -> Trace:
    """Return the named run's trace, with the commands that ran inside it.

    Large values are references with a preview, unless `content` is set.
    """
    (tree,) = run_trees(context, [find_run(context, run)])
    trace = load_nested_trace(context, tree)
    if content:
        copies = with_full_values(context, trace.spans, trace)
        for span, copy in zip(trace.spans, copies, strict=True):
            span.data = copy.data
        for event in trace.events:
            event.data = resolve_value(context, event.data)
    return trace


def load_spans(context: StoreContext, run: Run) -> list[Span]:
    """Return a run's own spans, unpriced, with all that is worked out when reading.

    That is their present status, the tool steps that only the messages show, and how checks ended.
    """
    from afterlog.analysis.roles import Roles
    from afterlog.analysis.tool_steps.steps import with_tool_steps

    spans = context.index.spans(run.id)
    resolve_span_statuses(run, spans, context.index.liveness)
    spans = with_tool_steps(spans, TailReader(context.index.content))
    for span in spans:
        if span.kind == "tool":
            span.role = tool_role(span.agent, span.name)
    Roles(read_check_settings(context.settings), value_resolver(context)).mark_checks(spans)
    return spans


def count_steps(spans: Sequence[Span]) -> dict[str, int]:
    """Return the fields of `Run` that count what `load_spans` works out.

    A step that ran a failing check, and those inside it, count once.
    """
    failed = [span for span in spans if span.check == "failed" and not span.duplicate]
    parents = {span.parent for span in failed}
    counts = (*count_tool_calls(spans), sum(span.id not in parents for span in failed))
    names = ("tool_calls", "tool_errors", "tool_cancelled", "failed_checks")
    return dict(zip(names, counts, strict=True))


def load_trace(context: StoreContext, run: Run) -> Trace:
    """Return a run's own spans, priced, and its events."""
    spans = load_spans(context, run)
    context.prices.price_spans(spans)
    run = replace(run, **count_steps(spans))
    return Trace(run, spans, context.index.events(run.id))


def load_nested_trace(context: StoreContext, tree: Sequence[Run]) -> Trace:
    """Return one trace for a run and the commands inside it, as `run_trees` lists them."""
    return nest_runs([load_trace(context, run) for run in tree])


def resolve_value(context: StoreContext, value: Any) -> Any:
    """Return a stored value with its content in place of each reference."""
    return Resolver(context.index.content).resolve(value)


def value_resolver(context: StoreContext) -> Callable[[Any], Any]:
    """Return `resolve_value` for this store, to hand to analysis code."""
    return partial(resolve_value, context)


def history_resolver(context: StoreContext) -> Callable[[Any], Any]:
    """Return a resolver for one run's chats, which gives a `SharedList` for a growing history."""
    return SharingResolver(context.index.content).resolve


def with_full_values(
    context: StoreContext, spans: Iterable[Span], trace: Trace | None = None
) -> Iterator[Span]:
    """Yield a copy of each span with its references resolved.

    A message may cite a tool's output. Giving the spans' `trace` saves loading their run again.
    """
    resolve = Resolver(context.index.content).resolve

    @lru_cache(1)
    def spans_by_id(run: str) -> dict[str, Span]:
        if trace and run == trace.run.id:
            return trace.by_id
        return {span.id: span for span in context.index.spans(run)}

    for span in spans:
        data = resolve(span.data)
        for message in citing_messages(data):
            tool = spans_by_id(span.run).get(message["span"])
            if tool and tool.run == span.run:
                message["content"] = resolve(tool.data.get("output", ""))
        yield replace(span, data=data)
