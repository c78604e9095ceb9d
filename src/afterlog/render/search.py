"""Renders search hits."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from afterlog.model.ids import short_id
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Block, Column, Line, Styled, Table

if TYPE_CHECKING:
    from afterlog.operations.reading.search import Hit

_HEADING = (Column(), Column(min_width=20), Column(min_width=20))
_SERIES_SHOWN = 10
_NUMBERS_SHOWN = 20


def hits_view(hits: Sequence["Hit"], width: int = 120) -> Iterator[Block]:
    """Render hits under their runs, in two lines each: where it is, and the text around it."""
    for number, (run, run_hits) in enumerate(groupby(hits, key=lambda hit: hit.run)):
        group = list(run_hits)
        if number:
            yield Line()
        context = "  ".join(filter(None, (group[0].scope, units.age(group[0].at_us))))
        title = (
            Styled(short_id(run) if run else "no run", "cyan"),
            one_line(group[0].run_name or ""),
        )
        yield Table(_HEADING, [[*title, Styled(context, "dim")]])
        for hit in group:
            yield Line(["  ", *_location(hit, width)])
            yield Line(["    ", *_snippet(hit, width - 4)])


def attempts_view(trace: Trace, hits: Sequence["Hit"]) -> Iterator[Block]:
    """Render which attempts of each series contain the text. `hits` must be all of the run's."""
    containing = set()
    for hit in hits:
        span = trace.by_id.get(hit.attempt_span or "")
        while span and span.id not in containing:
            containing.add(span.id)
            span = trace.parent(span)
    series: dict[str | None, list[Span]] = {}
    for span in trace.spans:
        parent = trace.parent(span)
        # The retries of one call are not drafts: they all have their call's input.
        if span.attempt and not (parent and parent.kind == "model"):
            series.setdefault(span.series, []).append(span)
    shown = sorted(
        series.values(), key=lambda spans: containing.isdisjoint(span.id for span in spans)
    )
    for attempts in shown[:_SERIES_SHOWN]:
        inside = _numbers([span for span in attempts if span.id in containing])
        outside = _numbers([span for span in attempts if span.id not in containing])
        verdicts = [f"in {inside}"] if inside else []
        if outside:
            verdicts.append(f"not in {outside}")
        first = Styled(f"{attempts[0].id[:8]}  ", "dim")
        name = Styled(one_line(attempts[0].name, 40), "bold")
        yield Line([first, name, f": {'; '.join(verdicts)}"], never_cut=True)
    if len(shown) > _SERIES_SHOWN:
        yield Line(Styled(f"and {len(shown) - _SERIES_SHOWN:,} more series of attempts", "dim"))


def _numbers(attempts: list[Span]) -> str:
    numbers = sorted(span.attempt or 0 for span in attempts)
    listed = ", ".join(map(str, numbers[:_NUMBERS_SHOWN]))
    rest = f" and {len(numbers) - _NUMBERS_SHOWN:,} more" if numbers[_NUMBERS_SHOWN:] else ""
    return listed and f"{'attempts' if len(numbers) > 1 else 'attempt'} {listed}{rest}"


def _location(hit: "Hit", width: int) -> list[str | Styled]:
    name = one_line(hit.name, width // 3)
    step: list[str | Styled] = [
        Styled(hit.kind, units.KIND_STYLES.get(hit.kind, "dim")),
        f" {name}",
    ]
    if hit.attempt and hit.kind == "attempt":
        step = [f"{name}, attempt {hit.attempt}"]
    elif hit.attempt:
        step.insert(0, f"{one_line(hit.attempt_name, width // 5)}, attempt {hit.attempt} > ")
    field = hit.field if hit.artifact is None else f"artifact {hit.artifact}"
    if hit.turn:
        step, field = [Styled(field, "bold")], f"turn {hit.turn}"
    return [
        Styled((hit.span and f"{hit.span[:8]}  ") or "", "dim"),
        *step,
        Styled(f"  {field}", "dim"),
    ]


def _snippet(hit: "Hit", width: int) -> list[str | Styled]:
    """Return the match in its context, with the start trimmed so that the match stays on screen."""
    room = max(8, (width - len(hit.match)) // 3, width - len(hit.match + hit.after))
    room = room if hit.before.isascii() else room // 2  # wide characters take two cells
    before = hit.before if len(hit.before) <= room else "…" + hit.before[1 - room :]
    return [before, Styled(hit.match, "bold yellow"), hit.after]
