"""The answer of `context`: one run's profile with its totals, or the totals of many runs."""

from collections import Counter
from collections.abc import Iterable
from heapq import nlargest
from itertools import islice
from operator import attrgetter

from msgspec import Struct, structs

from afterlog.analysis.context_window.items import Item
from afterlog.analysis.context_window.misses import CacheMiss
from afterlog.analysis.context_window.profile import Profile, WindowSize
from afterlog.analysis.context_window.sources import SOURCES, costs_by_source, mcp_server
from afterlog.analysis.roles import Roles
from afterlog.model.json_output import JsonStruct
from afterlog.model.trace import Trace

_BATCH_SIZE = 500
_MOST_RUNS = 100
_MOST_MISSES = 10_000
_COST = attrgetter("cost_usd")


class Total(JsonStruct, array_like=True):
    """The items of one tool, file or MCP server, added up."""

    name: str
    items: int
    tokens: int
    cost_usd: float


class SourceCost(JsonStruct):
    """What one source of cost came to, and what a person could change about it."""

    source: str
    title: str
    cost_usd: float
    advice: str


class RunCost(JsonStruct):
    run: str
    name: str
    cost_usd: float
    peak_tokens: int | None


class ContextReport(JsonStruct, kw_only=True):
    """What filled the context window in some runs, and what each part cost.

    Attributes:
        run: The run's id, in a report on one run.
        runs: How many runs it covers.
        dearest_runs: Those runs, or the dearest 100 of them.
        lower_bound: Whether the true cost may be more than `cost_usd`.
        calls: The number of model calls.
        peak_tokens: The size of the largest prompt, if any call reported it.
        sources: All the cost, by what a person could change. Dearest first, as in the next five.
        items: All the cost, by item. For many runs, the items of a kind and a tool are added up.
        tools: The results and definitions of each tool.
        files: The results that are about each file.
        servers: The results and definitions of each MCP server's tools.
        unused_tools: The definitions of tools that a run paid for and never called.
        cache_misses: In time order for one run. For many, the dearest 10,000.
        windows: Each prompt whose size is known, in time order. Only for one run.
    """

    run: str | None = None
    runs: int = 0
    dearest_runs: list[RunCost] = []
    cost_usd: float = 0.0
    lower_bound: bool = False
    calls: int = 0
    peak_tokens: int | None = None
    sources: list[SourceCost] = []
    items: list[Item] = []
    tools: list[Total] = []
    files: list[Total] = []
    servers: list[Total] = []
    unused_tools: list[Total] = []
    cache_misses: list[CacheMiss] = []
    windows: list[WindowSize] = []

    def first(self, limit: int | None) -> "ContextReport":
        """Return a copy with at most `limit` rows in each list that is sorted by cost."""
        names = ("dearest_runs", "items", "tools", "files", "servers", "unused_tools")
        return structs.replace(self, **{name: getattr(self, name)[:limit] for name in names})


class RunTotals(Struct, array_like=True):
    """What one run adds to a report on many. It is cached, so it is kept small."""

    run: RunCost
    lower_bound: bool
    calls: int
    sources: dict[str, float]
    items: list[Item]
    tools: list[Total]
    files: list[Total]
    unused_tools: list[Total]
    cache_misses: list[CacheMiss]


def report_on_run(profile: Profile, trace: Trace, roles: Roles) -> ContextReport:
    """Return the report on one run, with each of its items and calls."""
    report = add_up([run_totals(profile, trace, roles)])
    report.items, report.windows = profile.items, profile.windows
    report.run, report.cache_misses = trace.run.id, profile.cache_misses
    return report


def run_totals(profile: Profile, trace: Trace, roles: Roles) -> RunTotals:
    """Reduce a run's profile to its totals."""
    sources: dict[str, float] = {}
    for source, usd in costs_by_source(profile, trace, roles):
        sources[source] = sources.get(source, 0.0) + usd
    cost = round(sum(item.cost_usd for item in profile.items), 10)
    peak = max((window.tokens for window in profile.windows), default=None)
    of_tools = [item for item in profile.items if item.tool]
    unused = [item for item in of_tools if item.kind == "start" and item.tool not in profile.called]
    return RunTotals(
        run=RunCost(trace.run.id, trace.run.name, cost, peak),
        lower_bound=trace.run.lower_bound,
        calls=profile.calls,
        sources=sources,
        items=_merge_items(profile.items),
        tools=_merge(_as_total(item.tool, item) for item in of_tools),
        files=_merge(_as_total(item.file, item) for item in profile.items if item.file),
        unused_tools=_merge(_as_total(item.tool, item) for item in unused),
        cache_misses=profile.cache_misses,
    )


def add_up(runs: Iterable[RunTotals]) -> ContextReport:
    """Return the report on many runs. It holds only a batch of them in memory at a time."""
    report, sources = ContextReport(), Counter[str]()
    remaining = iter(runs)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        report.runs += len(batch)
        for totals in batch:
            sources.update(totals.sources)
            report.cost_usd = round(report.cost_usd + totals.run.cost_usd, 10)
            report.lower_bound |= totals.lower_bound
            report.calls += totals.calls
            report.peak_tokens = max(report.peak_tokens or 0, totals.run.peak_tokens or 0) or None
            report.dearest_runs.append(totals.run)
            report.items += totals.items
            report.tools += totals.tools
            report.files += totals.files
            report.unused_tools += totals.unused_tools
            report.cache_misses += totals.cache_misses
        report.dearest_runs = nlargest(_MOST_RUNS, report.dearest_runs, _COST)
        report.items = _merge_items(report.items)
        report.tools, report.files = _merge(report.tools), _merge(report.files)
        report.unused_tools = _merge(report.unused_tools)
        report.cache_misses = nlargest(_MOST_MISSES, report.cache_misses, attrgetter("extra_usd"))
    by_server = ((mcp_server(total.name), total) for total in report.tools)
    report.servers = _merge(structs.replace(total, name=name) for name, total in by_server if name)
    report.sources = [
        SourceCost(source, SOURCES[source].title, round(usd, 10), SOURCES[source].advice)
        for source, usd in sources.most_common()
        if round(usd, 10) > 0
    ]
    return report


def _as_total(name: str | None, item: Item) -> Total:
    return Total(name or "", 1, item.tokens, item.cost_usd)


def _merge(totals: Iterable[Total]) -> list[Total]:
    """Add up the totals of each name, and return them dearest first."""
    merged: dict[str, Total] = {}
    for total in totals:
        if not (into := merged.get(total.name)):
            into = merged[total.name] = Total(total.name, 0, 0, 0.0)
        into.items += total.items
        into.tokens += total.tokens
        into.cost_usd += total.cost_usd
    return sorted(merged.values(), key=attrgetter("cost_usd", "tokens"), reverse=True)


def _merge_items(items: Iterable[Item]) -> list[Item]:
    """Add up the items of each kind and tool, and return them dearest first."""
    merged: dict[tuple[str, str | None], Item] = {}
    for item in items:
        if not (into := merged.get(key := (item.kind, item.tool))):
            into = merged[key] = Item(None, item.kind, item.tool or item.kind, tool=item.tool)
        into.tokens += item.tokens
        into.calls += item.calls
        into.cost_usd += item.cost_usd
        into.writing_usd += item.writing_usd
        into.miss_usd += item.miss_usd
        into.estimated |= item.estimated
    return sorted(merged.values(), key=attrgetter("cost_usd", "tokens"), reverse=True)
