"""What an agent or a provider says that a run cost, matched with the calls that it covers.

A session's root span has the agent's totals in `stated_usage`. A model span may have its own cost
in `stated_cost_usd`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct

from afterlog.model.records import MAX_COUNT, Count
from afterlog.model.rows import Span

_ALIAS = re.compile(r".*/|(?:[a-z-]+\.)?anthropic\.|\[\w+\]|[-@]\d{8}|-v\d+(?::\d+)?$")
"""What differs between spellings of a model: a route, a context size, a date or a version."""

_Dollars = Annotated[float, Meta(ge=0, le=MAX_COUNT)]


class Statement(NamedTuple):
    """The stated cost and tokens of one model, or of all if `model` is None, and their calls."""

    model: str | None
    cost_usd: float | None
    tokens: int | None
    calls: list[Span]


class _ModelTotals(Struct):
    cost_usd: _Dollars | None = None
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class _SessionTotals(Struct):
    cost_usd: _Dollars | None = None
    until_us: int | None = None
    models: dict[str, _ModelTotals] = {}


def statements(root: Span, calls: list[Span]) -> list[Statement]:
    """Return the session's totals or, if it has none, the sums of the calls' stated costs."""
    if "stated_usage" in root.data:
        try:
            totals = msgspec.convert(root.data["stated_usage"], _SessionTotals)
        except msgspec.ValidationError:
            totals = _SessionTotals()
        if of_session := list(_of_session(totals, calls)):
            return of_session
    by_model: defaultdict[str | None, list[Span]] = defaultdict(list)
    for call in calls:
        cost = call.data.get("stated_cost_usd")
        if isinstance(cost, int | float) and 0 < cost <= MAX_COUNT and not call.duplicate:
            by_model[call.model].append(call)
    return [
        Statement(model, sum(call.data["stated_cost_usd"] for call in group), None, group)
        for model, group in by_model.items()
    ]


def _of_session(totals: _SessionTotals, calls: list[Span]) -> Iterator[Statement]:
    until, models = totals.until_us, totals.models
    covered = [call for call in calls if call.usage and (until is None or call.start_us <= until)]
    if covered and all(call.duplicate for call in covered):
        return  # another run counts them, and a capture also has those that a transcript leaves out
    if totals.cost_usd and all(entry.cost_usd is None for entry in models.values()):
        tokens = sum(entry.tokens for entry in models.values())
        yield _statement(None, totals.cost_usd, tokens or None, covered)
        return
    if not models:
        return
    stated: defaultdict[str, list[str]] = defaultdict(list)
    for model in models:
        stated[_base_name(model)].append(model)
    recorded: defaultdict[str | None, list[Span]] = defaultdict(list)
    for call in covered:
        recorded[call.model].append(call)
    ours: defaultdict[str, list[Span]] = defaultdict(list)
    for name, group in recorded.items():
        ours[_base_name(name or "")] += group
    has_costs = any(entry.cost_usd for entry in models.values())  # under a plan, all are zero
    has_tokens = any(entry.tokens for entry in models.values())
    for base in dict.fromkeys([*stated, *ours]):
        entries, group = [models[model] for model in stated[base]], ours[base]
        cost = sum(entry.cost_usd or 0.0 for entry in entries) if has_costs else None
        name = group[0].model if group else stated[base][0]
        tokens = sum(entry.tokens for entry in entries)
        yield _statement(name, cost, tokens if has_tokens else None, group)
    rest = (totals.cost_usd or 0) - sum(entry.cost_usd or 0 for entry in models.values())
    if rest > 1e-6:
        yield Statement(None, rest, None, [])


def _statement(
    model: str | None, cost: float | None, tokens: int | None, calls: list[Span]
) -> Statement:
    """A fork's totals may include the calls that it copied. If too few are stated, they do not."""
    if tokens and tokens < sum(call.usage.total for call in calls if call.usage):
        calls = [call for call in calls if not call.duplicate]
    return Statement(model, cost, tokens, calls)


def _base_name(model: str) -> str:
    return _ALIAS.sub("", model[:200].lower()).replace(".", "-")
