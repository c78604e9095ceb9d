"""Renders what filled the context window, and what it cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nlargest
from operator import attrgetter

from afterlog.analysis.context_window.items import Item
from afterlog.analysis.context_window.profile import WindowSize
from afterlog.analysis.context_window.report import ContextReport, Total
from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.runs import NAME_LENGTH
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table, suggestion

ROWS = 8
_SIDE_ROWS = 5
_ADVISED = 3
_SMALLEST_SHARE = 0.005
_CHART_WIDTH = 60
_CHART_HEIGHT = 4
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_COST = Column("cost", right=True)
_TOKENS = Column("tokens", right=True)


def context_view(report: ContextReport, rows: int | None = None) -> Iterator[Block]:
    """Render the output of `context`, with at most `rows` rows in each table."""
    yield _heading(report)
    if not report.calls:
        yield Line("No model call reported its usage, so there is no window to explain.")
        return
    main_rows, side_rows = (ROWS, _SIDE_ROWS) if rows is None else (rows, rows)
    if report.windows:
        yield from _section("Window", *_chart(report.windows))
    elif report.run:
        yield from _section("Window", Line("  No call reported the size of its prompt."))
    if report.sources:
        yield from _section("Where the money went", _sources(report))
    if report.run:
        yield from _section("Dearest items", _items(report.items[:main_rows]))
    else:
        yield from _section("Dearest runs", _runs(report, side_rows))
    for title, totals in (
        ("By tool", report.tools),
        ("By file", report.files),
        ("By MCP server", report.servers),
        ("Tools that were paid for and never called", report.unused_tools),
    ):
        if totals:
            yield from _section(title, _totals(totals, side_rows))
    if report.peak_tokens:
        yield from _section("Cache misses", *_misses(report, side_rows))
    yield Line()
    if any(item.estimated for item in report.items):
        mark = "~ marks a share" if report.run else "Items' tokens are shares"
        note = f"{mark} of a measured growth, estimated by size. The totals are exact."
        yield Line(Styled(note, "dim"), lines=2)
    run = short_id(report.dearest_runs[0].run) if report.dearest_runs else ""
    if not report.run:
        yield suggestion("The dearest run: ", f"afterlog context {run}")
    elif span := next((item.span for item in report.items if item.kind == "result"), None):
        yield suggestion("The dearest result: ", f"afterlog show {run} --span {span}")


def _heading(report: ContextReport) -> Line:
    cost = units.money(report.cost_usd) + ("+" if report.lower_bound else "")
    price = cost if report.cost_usd or not report.lower_bound else "no price"
    facts = Styled(f"{price} in {units.plural(report.calls, 'model call')}", "bold")
    if len(report.dearest_runs) == 1 == report.runs:
        (run,) = report.dearest_runs
        name = one_line(run.name, NAME_LENGTH)
        return Line([Styled(short_id(run.run), "cyan"), "  ", facts, "  ", name])
    return Line([facts, f", in {units.plural(report.runs, 'run')}"])


def _section(title: str, *blocks: Block) -> Iterator[Block]:
    yield Line()
    yield Line(Styled(title, "bold"))
    yield from blocks


def _chart(windows: list[WindowSize]) -> Iterator[Block]:
    """Draw the size of the prompt of the run's first agent, from its first call to its last."""
    own = [window for window in windows if window.conversation == windows[0].conversation]
    width, peak = min(len(own), _CHART_WIDTH), max(window.tokens for window in own)
    columns = [own[len(own) * i // width : len(own) * (i + 1) // width] for i in range(width)]
    heights = [max(window.tokens for window in column) / peak for column in columns]
    for row in reversed(range(_CHART_HEIGHT if len(own) > 1 else 0)):
        eighths = (round((height * _CHART_HEIGHT - row) * 8) for height in heights)
        bars = "".join(_EIGHTHS[min(max(number, 0), 8)] for number in eighths)
        label = units.count(peak) if row == _CHART_HEIGHT - 1 else ""
        yield Line([Styled(f"{label:>8} ", "dim"), Styled(bars.rstrip(), "green")])
    if (marks := "".join(map(_mark, columns)).rstrip()) and len(own) > 1:
        yield Line([" " * 9, Styled(marks, "yellow")])
    sentence = f"From {own[0].tokens:,} to {own[-1].tokens:,} tokens"
    sentence += f", at most {peak:,}" if peak > own[-1].tokens else ""
    sentence += f", in {units.plural(len(own), 'call')}."
    sentence += " c marks a compaction." if "c" in marks else ""
    sentence += " ! marks a cache miss." if "!" in marks else ""
    if others := len({window.conversation for window in windows}) - 1:
        sentence += f" {units.plural(others, 'sub-agent')} had a window apart."
    yield Line(["  ", sentence], lines=3)


def _mark(windows: list[WindowSize]) -> str:
    if any(window.compacted for window in windows):
        return "c"
    return "!" if any(window.miss for window in windows) else " "


def _sources(report: ContextReport) -> Table:
    rows: list[Sequence[Cell] | Line] = []
    for index, source in enumerate(report.sources):
        share = source.cost_usd / report.cost_usd
        if share >= _SMALLEST_SHARE:
            rows.append([units.money(source.cost_usd), f"{share:.0%}", source.title])
        if index < (_ADVISED if report.run else ROWS) and share >= _SMALLEST_SHARE:
            indent = " " * (len(units.money(report.sources[0].cost_usd)) + 9)
            rows.append(Line([indent, Styled(source.advice, "dim")], lines=3))
    return Table([Column(right=True), Column(right=True), Column(min_width=20)], rows, indent=2)


def _items(items: list[Item]) -> Table:
    columns = [_COST, _TOKENS, Column("calls", right=True), Column("item", min_width=16)]
    rows: list[list[Cell]] = [
        [
            units.money(item.cost_usd),
            ("~" if item.estimated else "") + units.count(item.tokens),
            f"{item.calls:,}",
            [Styled(f"{item.tool if item.kind == 'result' else item.kind} ", "blue"), item.name],
        ]
        for item in items
    ]
    return Table(columns, rows, indent=2)


def _runs(report: ContextReport, limit: int) -> Table:
    columns = [_COST, Column("window", right=True), Column("run"), Column("name", min_width=16)]
    rows: list[list[Cell]] = [
        [
            units.money(run.cost_usd),
            units.count(run.peak_tokens),
            Styled(short_id(run.run), "cyan"),
            one_line(run.name, NAME_LENGTH),
        ]
        for run in report.dearest_runs[:limit]
    ]
    return Table(columns, rows, indent=2)


def _totals(totals: list[Total], limit: int) -> Table:
    columns = [_COST, _TOKENS, Column("items", right=True), Column(min_width=16)]
    rows: list[Sequence[Cell] | Line] = [
        [units.money(total.cost_usd), units.count(total.tokens), f"{total.items:,}", total.name]
        for total in totals[:limit]
    ]
    if rest := totals[limit:]:
        cost = units.money(sum(total.cost_usd for total in rest))
        rows.append([Styled(text, "dim") for text in (cost, "", "", f"{len(rest):,} more")])
    return Table(columns, rows, indent=2)


def _misses(report: ContextReport, limit: int) -> Iterator[Block]:
    if not (misses := report.cache_misses):
        yield Line("  None.")
        return
    causes = Counter(miss.cause for miss in misses).most_common()
    extra = units.money(sum(miss.extra_usd for miss in misses))
    counts = ", ".join(f"{count:,} {cause}" for cause, count in causes)
    yield Line(["  ", f"{extra} beyond what hits would have cost: {counts}."], lines=2)
    where = Column("span" if report.run else "run", droppable=True)
    columns = [Column("extra", right=True), _TOKENS, where, Column("cause", min_width=16)]
    rows: list[list[Cell]] = [
        [
            units.money(miss.extra_usd),
            units.count(miss.tokens),
            Styled(miss.span[:8] if report.run else short_id(miss.run), "cyan"),
            miss.explanation,
        ]
        for miss in nlargest(limit, misses, attrgetter("extra_usd", "tokens"))
    ]
    yield Table(columns, rows, indent=2)
