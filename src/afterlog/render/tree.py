"""Renders a run as a tree, with a timeline bar for each step."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import cast

from afterlog.analysis.permission_waits import LIKELY_WAIT, likely_permission_waits
from afterlog.model.catalog import EventType
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID, TURN
from afterlog.model.values import main_argument, one_line
from afterlog.render import units
from afterlog.render.events import event_text
from afterlog.render.outline import OutlineRow, start_of
from afterlog.render.spending import Spent, spent_under
from afterlog.render.steps import Pieces, remarks, shown_status, status_mark, title
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table
from afterlog.render.timeline import Timeline

_MAX_DEPTH = 12
_COLUMNS = (Column(), Column(min_width=30, wraps=True), *[Column(right=True)] * 2, Column())


def tree(
    trace: Trace, rows: list[OutlineRow], catalog: Mapping[str, EventType], width: int | None = None
) -> Iterator[Block]:
    """Render the rows of an outline. If the screen's `width` is given, each row has a bar."""
    top = cast(Span, rows[0].items[0])
    timeline = Timeline(trace, top, max(10, min(40, (width - 40) // 4))) if width else None
    digits, titles, spent = id_digits(trace), _titles(trace, rows), spent_under(trace)
    permission_waits = likely_permission_waits(trace)
    table: list[list[Cell] | Line] = []
    seen_remarks: set[Styled] = set()
    for row, (branch, stem) in zip(rows, _guides(rows), strict=True):
        item = row.items[0]
        if row.folded:
            cells = _fold_cells(row, branch)
        elif isinstance(item, Event):
            step: Pieces = [Styled(branch, "dim"), Styled(item.type, "cyan")]
            cells = ["", [*step, " ", event_text(item, catalog)], "", ""]
        else:
            id_cell = Styled("" if item.id == SYNTHETIC_ROOT_ID else item.id[:digits], "dim")
            step = [Styled(branch, "dim"), *status_mark(item), *titles[item.id]]
            cells = [id_cell, step, spent[item.id].cell(), _duration_cell(item)]
        table.append([*cells, _bar(row, timeline) if timeline else ""])
        if isinstance(item, Span) and not row.folded:
            margin = Styled(" " * (digits + 2) + stem, "dim")
            if item.id in permission_waits:
                table.append(Line([margin, Styled(LIKELY_WAIT, "yellow")]))
            for remark in remarks(trace, item):
                table.append(Line([margin, remark], lines=1 if remark in seen_remarks else 3))
                seen_remarks.add(remark)
    yield Table(_COLUMNS, table)
    if timeline and timeline.shortened:
        yield Line(Styled("Long idle stretches are drawn short.", "dim"))


def id_digits(trace: Trace) -> int:
    """Return the length of id prefix that tells all of a run's spans apart."""
    for digits in (4, 6, 8, 12):
        if len({span.id[:digits] for span in trace.spans}) == len(trace.spans):
            return digits
    return max(len(span.id) for span in trace.spans)


def _titles(trace: Trace, rows: list[OutlineRow]) -> dict[str, Pieces]:
    """Return each shown span's title, without a model or argument that the reader has just seen."""
    titles: dict[str, Pieces] = {}
    last_model: dict[str | None, str | None] = {}
    for span in (row.items[0] for row in rows if not row.folded):
        if isinstance(span, Span):
            parent = trace.parent(span)
            if span.kind == "model":
                owner = next(
                    (above.id for above in trace.ancestors(span) if above.id in titles), None
                )
                known = span.model == last_model.get(owner, trace.run.model)
                last_model[owner] = span.model
            else:
                above = parent.data if parent and parent.id in titles else {}
                plain = span.kind == "step" and span.name != TURN
                known = plain and main_argument(span.data) == main_argument(above)
            titles[span.id] = title(span, trace.root, known=known)
    if any(span.name == TURN for span in trace.children(trace.root)) and trace.root.origin:
        titles[trace.root.id] = [Styled("session", "bold")]  # its name is its first turn's prompt
    return titles


def _duration_cell(span: Span) -> Styled:
    text = units.duration((span.end_us - span.start_us) / 1000)
    if span.is_open:
        text = f"{text}+" if span.end_us > span.start_us else "?"
    elif span.duration_ms is None:
        text = "?"
    return Styled(text, "" if span.status == "ok" else units.STATUS_STYLES[span.status])


def _bar(row: OutlineRow, timeline: Timeline) -> Styled:
    item = row.items[0]
    if row.folded:
        return Styled(timeline.bar(*_time_range(row), "─"), "dim")
    if isinstance(item, Event):
        return Styled(timeline.point(item.ts_us), "cyan")
    fill = "┄" if item.kind == "wait" or item.is_open else "━"
    kind_style = units.KIND_STYLES.get(item.kind, "dim")
    status = shown_status(item)
    style = kind_style if status == "ok" else units.STATUS_STYLES[status]
    return Styled(timeline.bar(item.start_us, item.end_us, fill), style)


def _time_range(row: OutlineRow) -> tuple[int, int]:
    start = min(map(start_of, row.items))
    return start, max([start, *(item.end_us for item in row.items if isinstance(item, Span))])


def _fold_cells(row: OutlineRow, branch: str) -> list[Cell]:
    """Return the cells of a row that stands for several folded items."""
    spans = [item for item in row.items if isinstance(item, Span)]
    names = Counter(item.name if isinstance(item, Span) else item.type for item in row.items)
    common = sorted(names.most_common(), key=lambda pair: pair[0] != TURN)[:3]
    summary = ", ".join(
        f"{count:,} {one_line(name, 30)}" if len(names) > 1 else one_line(name, 30)
        for name, count in common
    )
    statuses = Counter(status for status in map(shown_status, spans) if status != "ok")
    status_counts = [
        Styled(f" ({count:,} {'failed' if name == 'error' else name})", units.STATUS_STYLES[name])
        for name, count in statuses.items()
    ]
    spent = Spent()
    for span in spans:
        spent.add(span)
    start, end = _time_range(row)
    more = Styled(f": {summary}{', …' if len(names) > 3 else ''}", "dim")
    return [
        "",
        [Styled(f"{branch}⋯ {len(row.items):,} more", "dim"), *status_counts, more],
        spent.cell(),
        Styled(units.duration((end - start) / 1000) if spans else "", "dim"),
    ]


def _guides(rows: list[OutlineRow]) -> list[tuple[str, str]]:
    """Return each row's tree lines: those that lead to it, and those beside its remarks."""
    guides = []
    continues: list[bool] = []  # by level, whether a later row is a sibling at that level
    for row in reversed(rows):
        level = min(row.level, _MAX_DEPTH)
        has_children = len(continues) > level + 1
        continues = (continues + [False] * (level + 1))[: level + 1]
        trunk = "".join("│ " if more else "  " for more in continues[1:])
        branch = trunk[:-2] + ("├ " if continues[level] else "└ ") if level else ""
        guides.append((branch, trunk + ("│ " if has_children else "  ")))
        continues[level] = True
    return guides[::-1]
