"""The screen for one run: what it is, its tree, and where to look next."""

from collections.abc import Iterator, Mapping

from afterlog.model.catalog import CATALOG, EventType
from afterlog.model.rows import Run, Span
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.outline import FITS, outline
from afterlog.render.runs import run_cost, run_duration
from afterlog.render.steps import Pieces, title, trouble
from afterlog.render.text import Block, Line, Styled, suggestion
from afterlog.render.tree import id_digits, tree

_SCREEN = 30
_RECAPPED = 5


def show(
    trace: Trace,
    *,
    width: int = 120,
    fits: int | None = FITS,
    catalog: Mapping[str, EventType] = CATALOG,
) -> Iterator[Block]:
    """The whole screen: what the run is, its tree, and what scrolled away or was folded."""
    yield from heading(trace.run)
    yield Line()
    rows = outline(trace, trace.root, fits)
    yield from tree(trace, rows, catalog, width)
    if len(rows) > _SCREEN:
        yield from _recap(trace)
    if any(row.folded for row in rows):
        yield Line()
        yield suggestion("Every step: ", f"afterlog show {trace.run.id[:8]} --all")


def heading(run: Run) -> Iterator[Block]:
    yield Line(Styled(one_line(run.name, 500), "bold"), lines=2)
    yield Line(_dotted(_facts(run)))
    if totals := _totals(run):
        yield Line(" · ".join(totals), lines=2)


def closer_look(trace: Trace) -> Line:
    """The command that opens the step most worth a look."""
    troubled = _troubled(trace)
    slowest = max(_leaves(trace), key=lambda span: span.end_us - span.start_us)
    span = (troubled[-1] if troubled else slowest).id[: id_digits(trace)]
    return suggestion("One step in full: ", f"afterlog show {trace.run.id[:8]} --span {span}")


def _leaves(trace: Trace) -> list[Span]:
    return [s for s in trace.spans if s.kind != "wait" and not trace.children(s)] or trace.spans


def _troubled(trace: Trace) -> list[Span]:
    """Where each failure began, and the innermost of what is open."""
    return [
        span
        for span in trace.spans
        if span.status not in ("ok", "cancelled")
        and not any(child.status == span.status for child in trace.children(span))
    ]


def _recap(trace: Trace) -> Iterator[Block]:
    """A long tree scrolls its trouble off the screen, so the end names it again."""
    troubled = _troubled(trace)
    earlier, digits = troubled[:-_RECAPPED], id_digits(trace)
    if troubled:
        yield Line()
    if earlier:
        lead = f"{len(earlier):,} earlier steps failed or never ended. See: "
        yield suggestion(lead, f"afterlog report {trace.run.id[:8]}")
    for span in troubled[-_RECAPPED:]:
        place = Styled(f"{span.id[:digits]}  ", "dim")
        yield Line([place, *trouble(span), *title(span, trace.root)])


def _facts(run: Run) -> Pieces:
    return [
        Styled(run.id[:8], "cyan"),
        units.status(run.status),
        run_duration(run),
        run.scope,
        units.local_time(run.start_us, "%Y-%m-%d %H:%M"),
        *run.agents[:3],
    ]


def _totals(run: Run) -> list[str]:
    endings = {"failed": run.tool_errors, "cancelled": run.tool_cancelled}
    bad = ", ".join(f"{count:,} {what}" for what, count in endings.items() if count)
    totals = [one_line(run.model)] if run.model else []
    if run.tool_calls:
        totals.append(units.plural(run.tool_calls, "tool call") + (bad and f" ({bad})"))
    if run.model_calls:
        totals += [units.plural(run.model_calls, "model call")]
        totals += [f"{units.count(run.tokens.total)} tokens"]
    if run.model_calls_without_usage:
        totals.append(units.plural(run.model_calls_without_usage, "call") + " without usage")
    if run.cost_usd is not None:
        totals.append(run_cost(run))
    return totals


def _dotted(parts: Pieces) -> Pieces:
    return [piece for part in parts for piece in (Styled(" · ", "dim"), part)][1:]
