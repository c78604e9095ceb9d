"""Renders one run for `show`: its heading, its tree, and where to look next."""

from collections.abc import Iterator, Mapping

from afterlog.model.catalog import CATALOG, EventType
from afterlog.model.fatal_error import fatal_path
from afterlog.model.ids import short_id
from afterlog.model.rows import Run, Span
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.outline import MAX_UNFOLDED_ROWS, outline
from afterlog.render.runs import run_cost, run_duration, run_labels, run_scores
from afterlog.render.session import session_facts
from afterlog.render.stated import stated_lines
from afterlog.render.steps import Pieces, shown_status, status_mark, title
from afterlog.render.text import Block, Line, Styled, suggestion
from afterlog.render.tree import id_digits, tree

_SCREEN_ROWS = 30
_RECAP_ROWS = 5


def show(
    trace: Trace,
    *,
    width: int = 120,
    fits: int | None = MAX_UNFOLDED_ROWS,
    catalog: Mapping[str, EventType] = CATALOG,
) -> Iterator[Block]:
    """Render a run's heading and tree and, after a long tree, a recap of its failures.

    Args:
        trace: The run.
        width: The screen's width in cells.
        fits: The most rows to show without folding. None folds nothing.
        catalog: How to display each type of event.
    """
    yield from heading(trace.run)
    for index, line in enumerate(stated_lines(trace.run.stated)):
        yield Line([Styled("" if index else "stated by the agent: ", "dim"), line], lines=2)
    yield from session_facts(trace)
    yield Line()
    rows = outline(trace, trace.root, fits)
    yield from tree(trace, rows, catalog, width)
    if len(rows) > _SCREEN_ROWS:
        yield from _recap(trace)
    if any(row.folded for row in rows):
        yield Line()
        yield suggestion("Every step: ", f"afterlog show {short_id(trace.run.id)} --all")


def heading(run: Run) -> Iterator[Block]:
    """Render a run's name, status, totals, labels and scores."""
    yield Line(Styled(one_line(run.name, 500), "bold"), lines=2)
    yield Line(_join_with_dots(_facts(run)))
    if totals := _totals(run):
        yield Line(" · ".join(totals), lines=2)
    for name, text in (("labels", run_labels(run)), ("scores", run_scores(run))):
        if text:
            yield Line([Styled(f"{name}: ", "dim"), text], lines=3)


def suggest_span(trace: Trace) -> Line:
    """Suggest the command that opens the fatal error, the last failure or the slowest step."""
    problems = fatal_path(trace.root, trace.children) or _problem_spans(trace)
    slowest = max(_leaves(trace), key=lambda span: span.end_us - span.start_us)
    span = (problems[-1] if problems else slowest).id[: id_digits(trace)]
    return suggestion("One step in full: ", f"afterlog show {short_id(trace.run.id)} --span {span}")


def _leaves(trace: Trace) -> list[Span]:
    return [
        span for span in trace.spans if span.kind != "wait" and not trace.children(span)
    ] or trace.spans


def _problem_spans(trace: Trace) -> list[Span]:
    """Return the spans in which failures began, and the innermost open spans."""
    return [
        span
        for span in trace.spans
        if (status := shown_status(span)) not in ("ok", "cancelled")
        and status not in map(shown_status, trace.children(span))
    ]


def _recap(trace: Trace) -> Iterator[Block]:
    """List the last failures again, since a long tree scrolls them off the screen."""
    problems = _problem_spans(trace)
    earlier, digits = problems[:-_RECAP_ROWS], id_digits(trace)
    if problems:
        yield Line()
    if earlier:
        lead = f"{len(earlier):,} earlier steps failed or never ended. See: "
        yield suggestion(lead, f"afterlog report {short_id(trace.run.id)}")
    for span in problems[-_RECAP_ROWS:]:
        span_id = Styled(f"{span.id[:digits]}  ", "dim")
        yield Line([span_id, *status_mark(span), *title(span, trace.root)])


def _facts(run: Run) -> Pieces:
    return [
        Styled(short_id(run.id), "cyan"),
        units.status(run.status),
        run_duration(run),
        run.scope,
        units.local_time(run.start_us, "%Y-%m-%d %H:%M"),
        *run.agents[:3],
    ]


def _totals(run: Run) -> list[str]:
    counts = {"failed": run.tool_errors, "cancelled": run.tool_cancelled}
    unsuccessful = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    totals = [one_line(run.model)] if run.model else []
    if run.tool_calls:
        totals.append(
            units.plural(run.tool_calls, "tool call") + (unsuccessful and f" ({unsuccessful})")
        )
    if run.failed_checks:
        totals.append(units.plural(run.failed_checks, "failed check"))
    if run.model_calls:
        totals += [units.plural(run.model_calls, "model call")]
        totals += [f"{units.count(run.tokens.total)} tokens"]
    if run.model_calls_without_usage:
        totals.append(units.plural(run.model_calls_without_usage, "call") + " without usage")
    if run.cost_usd is not None:
        totals.append(run_cost(run))
    return totals


def _join_with_dots(parts: Pieces) -> Pieces:
    return [piece for part in parts for piece in (Styled(" · ", "dim"), part)][1:]
