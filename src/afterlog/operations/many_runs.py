"""The answers that add up many runs, or that the index caches."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from msgspec import msgpack
from msgspec.structs import replace

from afterlog.index.base import Condense
from afterlog.model.ids import hash_text
from afterlog.model.rows import Run, RunFilter, UsageRow
from afterlog.model.sessions import nest_runs
from afterlog.model.times import now
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.operations.pages import families, pages
from afterlog.operations.run_lookup import find_run, load_runs, run_trees
from afterlog.operations.traces import find_trace, load_nested_trace, load_spans

if TYPE_CHECKING:
    from afterlog.analysis.attempts import Rule
    from afterlog.analysis.report import DayTotals, Path, Report, ScopeTotals
    from afterlog.analysis.report.sums import Question, Sums

T = TypeVar("T")
_Tree = list[Run]
"""A run, and then the commands that ran inside it."""

_SERIES = 100
"""How many series, and attempts in each, a report of many runs lists if it is given no limit."""
_LARGE_RUN = 1000
_HELD: WeakKeyDictionary[StoreContext, dict[str, tuple[str, Trace]]] = WeakKeyDictionary()


def report_of_tree(
    context: StoreContext, tree: _Tree, agent: str | None, limit: int | None
) -> "Report":
    """Return the report of one run and the commands inside it."""
    from afterlog.analysis.report import Report

    def make() -> Report:
        from afterlog.analysis.report.totals import run_report

        return run_report(_nested(context, tree), _causes(context), agent, limit)

    where = RunFilter(runs=tuple(run.id for run in tree))
    return _kept(context, ("run", tree[0].id, agent, limit), where, Report, make)


def report_of_many(context: StoreContext, filters: Filters, limit: int | None) -> "Report":
    """Return one report of all the matching runs."""
    from afterlog.analysis.report import Report

    where, agent = _report_filter(context, filters)
    scope = filters.get("scope")

    def make() -> Report:
        from afterlog.analysis.report.sums import Question
        from afterlog.analysis.report.totals import report

        question = Question("report", _SERIES if limit is None else limit)
        sums = _sums(context, where, agent, question)
        path = _path(context, sums.longest[1], agent, limit)
        return report(sums, path, "all scopes" if scope is None else scope, agent)

    return _kept(context, ("scope", _key(filters), limit), where, Report, make)


def totals_by_scope(context: StoreContext, filters: Filters) -> list["ScopeTotals"]:
    """Return a row for each scope, the one with the latest run first."""
    from afterlog.analysis.report import ScopeTotals

    where, agent = _report_filter(context, filters)

    def make() -> list[ScopeTotals]:
        from afterlog.analysis.report.sums import Question
        from afterlog.analysis.report.totals import by_scope

        return by_scope(_sums(context, where, agent, Question("scope")))

    return _kept(context, ("scopes", _key(filters)), where, list[ScopeTotals], make)


def totals_by_day(context: StoreContext, filters: Filters, tz: tzinfo | None) -> list["DayTotals"]:
    """Return a row for each day, local or in `tz`."""
    from afterlog.analysis.report import DayTotals
    from afterlog.config.zones import time_zone

    where, agent = _report_filter(context, filters)
    zone = ascii(tz or (time_zone(None)[0], os.environ.get("TZ")))

    def make() -> list[DayTotals]:
        from afterlog.analysis.report.sums import Question
        from afterlog.analysis.report.totals import by_day

        return by_day(_sums(context, where, agent, Question("day", zone=tz, zone_name=zone)))

    return _kept(context, ("days", _key(filters), zone), where, list[DayTotals], make)


def fired_rules(context: StoreContext, filters: Filters) -> list["Rule"]:
    """Return a row for each rule that fired in the matching runs."""
    from afterlog.analysis.attempts import Rule

    where, agent = _report_filter(context, filters)

    def make() -> list[Rule]:
        from afterlog.analysis.report.sums import Question
        from afterlog.analysis.report.totals import by_rule

        return by_rule(_sums(context, where, agent, Question("all")))

    return _kept(context, ("rules", _key(filters)), where, list[Rule], make)


def condensed_usage(
    context: StoreContext, where: RunFilter, by: str, zone_name: str | None, condense: Condense
) -> list[UsageRow]:
    """Return `condense` of the matching model calls, for the cost by day, model or scope."""
    question = ascii((by, zone_name, os.environ.get("TZ"), context.prices.edition))
    return context.index.condensed(question, where, by == "scope", condense)


def analyze_each_run(
    context: StoreContext,
    filters: Filters,
    question: object,
    analyze: Callable[[_Tree], T],
    shape: type[T],
    running: bool,
) -> Iterator[tuple[Run, T]]:
    """Yield each matching run, newest first, with what `analyze` returns for it.

    The index keeps the answers that the clock cannot change. `question` names all that they depend
    on, apart from the runs and the prices. Running runs are left out unless `running` is set.
    """
    where = to_run_filter(context, filters)
    context.prices.reload()
    asked = ascii((question, context.prices.edition))
    decode = msgpack.Decoder(dict[str, shape]).decode  # type: ignore[valid-type]

    def make(trees: list[_Tree]) -> bytes:
        return msgpack.encode({tree[0].id: analyze(tree) for tree in trees})

    def picked(where: RunFilter) -> list[Run]:
        return [one for one in load_runs(context, where) if running or one.status != "running"]

    for page in pages(context.index, where, newest_first=True):
        runs = picked(page.where)
        if named := tuple({one.session for one in runs if one.session}):
            hosts = picked(replace(where, runs=named))  # which may be on other pages
            sessions = {one.id: one for one in hosts if not one.session}
            runs = [one for one in runs if not _began_in(one, sessions)]
        trees = list(map(_without_latecomers, run_trees(context, _newest_first(context, runs))))
        kept = {}
        if over := list(filter(_is_over, trees)):
            these = RunFilter(runs=tuple(one.id for tree in over for one in tree))
            key = f"answers {hash_text(asked, page.key)}"
            kept = decode(context.index.memo(key, these, partial(make, over)))
        for tree in trees:
            yield tree[0], kept[tree[0].id] if tree[0].id in kept else analyze(tree)


def cached_trace(context: StoreContext, run: str) -> Trace:
    """As `find_trace`, but the last two large ones are kept while they stay the same.

    The caller must not change it.
    """
    found = find_run(context, run)
    (tree,) = run_trees(context, [found])
    if sum(one.spans for one in tree) < _LARGE_RUN:
        return load_nested_trace(context, tree)
    stamp = context.index.stamp(RunFilter(runs=tuple(one.id for one in tree)))
    held = _HELD.get(context, {}).get(found.id)
    if not held or held[0] != stamp:  # read after the stamp, so it is never older than that
        held = stamp, find_trace(context, found.id)
    others = [(one, kept) for one, kept in _HELD.get(context, {}).items() if one != found.id]
    _HELD[context] = dict([*others[-1:], (found.id, held)])  # two runs may be shown side by side
    return held[1].until(now()) if any(one.status == "running" for one in tree) else held[1]


def _report_filter(context: StoreContext, filters: Filters) -> tuple[RunFilter, str | None]:
    """Return the runs to report on, and the agent tag, which in a report selects spans."""
    return to_run_filter(context, filters | {"agent": None}), filters.get("agent")


def _key(filters: Filters) -> object:
    return sorted((name, value) for name, value in filters.items() if value is not None)


def _causes(context: StoreContext) -> dict[str, list[str]]:
    from afterlog.config.causes import user_causes

    return user_causes(context.settings)


def _kept(
    context: StoreContext, question: object, where: RunFilter, shape: type[T], make: Callable[[], T]
) -> T:
    """An answer that the index keeps for as long as its runs stay the same."""
    key = hash_text(ascii((question, _causes(context))))
    kept = context.index.memo(f"report {key}", where, lambda: msgpack.encode(make()))
    return msgpack.decode(kept, type=shape)


def _sums(
    context: StoreContext, where: RunFilter, agent: str | None, question: "Question"
) -> "Sums":
    from afterlog.analysis.failures import Causes
    from afterlog.analysis.report.digest import Digest
    from afterlog.operations.summing import Summing

    patterns = _causes(context)
    causes = Causes(patterns)

    def digest(page: RunFilter) -> Digest:
        found = Digest()
        for family in _families(context, page):
            if agent is None or any(agent in run.agents for run in family):
                found.add(_nested(context, family), causes, agent)
        return found

    return Summing(context.index, (agent, patterns), digest).sums(where, question)


def _path(context: StoreContext, runs: list[str], agent: str | None, limit: int | None) -> "Path":
    """The critical path of a run and those inside it."""
    from afterlog.analysis.report import Path
    from afterlog.analysis.report.totals import path_of

    where = RunFilter(runs=tuple(runs))

    def make() -> Path:
        found = _families(context, where)
        return path_of(_nested(context, found[0]), agent, limit) if found else Path()

    return _kept(context, ("path", runs[:1], agent, limit), where, Path, make)


def _families(context: StoreContext, where: RunFilter) -> list[list[Run]]:
    return families(load_runs(context, where, priced=False))


def _nested(context: StoreContext, family: Sequence[Run]) -> Trace:
    """Without events or prices, which no report uses."""
    return nest_runs([Trace(run, load_spans(context, run), []) for run in family])


def _newest_first(context: StoreContext, runs: list[Run]) -> list[Run]:
    """A run that names a session stands by it, so the order is the same however pages fall."""
    named = tuple({run.session for run in runs if run.session})
    sessions = context.index.runs(RunFilter(runs=named)) if named else []
    starts: dict[str | None, int] = {run.id: run.start_us for run in sessions}

    def place(run: Run) -> tuple[int, int, str]:
        return -min(run.start_us, starts.get(run.session, run.start_us)), -run.start_us, run.id

    return sorted(runs, key=place)


def _began_in(run: Run, sessions: Mapping[str, Run]) -> bool:
    """A session records nothing while it waits for a command, so an open one is not over."""
    if not (session := sessions.get(run.session or "")):
        return False
    return session.status == "unfinished" or run.start_us <= session.end_us


def _without_latecomers(tree: _Tree) -> _Tree:
    """A command that began after its session had ended is examined by itself."""
    kept = {tree[0].id: tree[0]}
    for run in tree[1:]:
        if _began_in(run, kept):
            kept[run.id] = run
    return list(kept.values())


def _is_over(tree: _Tree) -> bool:
    return tree[0].status != "unfinished" and all(run.status != "running" for run in tree)
