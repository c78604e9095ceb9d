"""A run's totals, from its arranged spans."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from afterlog.model.records import TOKEN_FIELDS, Usage
from afterlog.model.rows import TOOL_KINDS, Event, Run, Span, Tokens, UsageRow
from afterlog.model.times import QUARTER_HOUR
from afterlog.model.tree import SYNTHETIC_ROOT_ID

PRICE_STEPS = (0, 32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)
"""The input sizes above which some model's prices change."""
_COUNTS = attrgetter(*TOKEN_FIELDS)
_NO_USAGE = Usage()
_FOREVER = 2**62
_LAST_RESORT = 2**32

_Alike = tuple[int, int, str, str, str, str]


class Tally(Struct, array_like=True, gc=False):
    """What some spans add up to. It is the same in whatever order or groups they are added.

    The run's model is the one that did most at the top, since a sub-agent's is not the run's:
    `uses` has each model's weight and its first call's time, negated, at the best `rank` so far.
    """

    spans: int = 0
    start_us: int = _FOREVER
    end_us: int = -_FOREVER
    tool_calls: int = 0
    tool_errors: int = 0
    tool_cancelled: int = 0
    spend: dict[_Alike, UsageRow] = {}
    rank: int = _FOREVER
    uses: dict[str, tuple[int, int]] = {}

    def add(self, spans: Sequence[Span]) -> None:
        self.spans += len(spans)
        start, end = self.start_us, self.end_us
        for span in spans:
            if span.start_us < start:
                start = span.start_us
            if span.end_us > end:
                end = span.end_us
            if span.kind in TOOL_KINDS and not (span.duplicate and span.call):
                self.tool_calls += 1
                if span.status != "ok":
                    self.tool_errors += span.status == "error"
                    self.tool_cancelled += span.status == "cancelled"
            if span.usage or span.kind == "model":  # `is_call`, without a call for every span
                self._add_call(span)
        self.start_us, self.end_us = start, end

    def rows(self, scope: str) -> list[UsageRow]:
        return [replace(self.spend[alike], scope=scope) for alike in sorted(self.spend)]

    def _add_call(self, span: Span) -> None:
        usage, model, provider, tier = span.usage or _NO_USAGE, span.model, None, None
        if len(span.data) > bool(model):
            provider, tier = span.label("provider"), span.tier
        fresh, read, written = usage.input or 0, usage.cache_read or 0, usage.cache_write or 0
        at_us, output = span.start_us - span.start_us % QUARTER_HOUR, usage.output or 0
        context = PRICE_STEPS[bisect_left(PRICE_STEPS, fresh + read + written, 1) - 1]
        state = "duplicate" if span.duplicate else "counted" if span.usage else "no usage"
        alike = at_us, context, state, model or "", provider or "", tier or ""
        if not (row := self.spend.get(alike)):
            row = UsageRow(span.run, "", model, provider, tier, at_us, context, state)  # type: ignore[arg-type]
            self.spend[alike] = row
        row.calls += 1
        row.partial_calls += usage.partial
        row.input += fresh
        row.output += output
        row.cache_read += read
        row.cache_write += written
        row.cache_write_1h += usage.cache_write_1h or 0
        rank = span.depth if model and not span.duplicate else span.depth + _LAST_RESORT
        if rank < self.rank:
            self.rank, self.uses = rank, {}
        if rank == self.rank and model:
            weight, first = self.uses.get(model) or (0, -_FOREVER)
            self.uses[model] = weight + 1 + output, max(first, -span.start_us)


def total(
    ordered: list[Span], events: Sequence[Event], scope: str, rest: Tally | None = None
) -> tuple[Run, list[UsageRow]]:
    """`scope` is used if no span names one. Of `events`, the first and the last are enough.

    `rest` has the spans that `model.growth` left out of `ordered`, and is used up.
    """
    root, tally = ordered[0], rest or Tally()
    tally.add(ordered)
    run = Run(
        root.run,
        root.name,
        scope,
        root.status,
        tally.start_us,
        tally.end_us,
        session=root.label("session_run"),
        error=root.error,
        spans=tally.spans - (root.id == SYNTHETIC_ROOT_ID),
        tool_calls=tally.tool_calls,
        tool_errors=tally.tool_errors,
        tool_cancelled=tally.tool_cancelled,
    )
    if root.status == "unfinished" and events:
        run.end_us = max(run.end_us, *(event.ts_us for event in events))
    _add_names(run, ordered)
    uses, spend = tally.uses, tally.rows(run.scope)
    run.model = max(zip(uses.values(), uses, strict=True))[1] if uses else root.model
    counted = []
    for row in spend:
        if row.state == "counted":
            counted.append(row)
            run.model_calls += row.calls
        elif row.state == "no usage":
            run.model_calls_without_usage += row.calls
    run.tokens = add_up(counted)
    return run, spend


def _add_names(run: Run, ordered: list[Span]) -> None:
    """Its scope, host, agents and open writers, each as they first appear in the tree."""
    scope = host = None
    agents, writers = {}, {}
    for span in ordered:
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
    run.host = ordered[0].label("host") if host is None else host
    run.agents, run.writers = tuple(agents), tuple(writers)


def usage_rows(calls: Iterable[Span], scope: str) -> list[UsageRow]:
    tally = Tally()
    tally.add(list(calls))
    return tally.rows(scope)


def add_up(rows: Sequence[UsageRow]) -> Tokens:
    if len(rows) == 1:
        return Tokens(*_COUNTS(rows[0]))
    return Tokens(*map(sum, zip(*map(_COUNTS, rows), strict=True)))
