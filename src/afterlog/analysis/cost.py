"""Adds up the cost of model calls in groups, and accounts for the calls that were left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from msgspec import Struct, UnsetType, structs

from afterlog.analysis.cost_rates import CallRates, charge_row, round_usd, underpriced_calls
from afterlog.analysis.cost_stated import Shortfall
from afterlog.model.billing import split_seller
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import Difference, Tokens, UsageRow
from afterlog.model.totals import sum_tokens

PERIODS = ("day", "week", "month")
GROUPINGS = (*PERIODS, "model", "scope", "run")
"""What calls can be grouped by, besides a label."""

_Batch = tuple[UsageRow, float | None, int, int]
"""Calls at one rate, their dollars, their unpriced tokens, and how many of them are underpriced."""


class CostRow(JsonStruct, gc=False):
    """The calls of one period, model, scope, run or value of a label.

    Attributes:
        key: The day, the week's Monday, the month, the model, the scope, the run id or the value.
        tokens: The tokens of the counted calls.
        cost_usd: Their cost, or None if none of them has a price.
        unpriced_tokens: Those of `tokens` that have no known price.
        calls: How many calls were counted.
        partial_calls: Those of `calls` that never reported their final usage.
        calls_without_usage: Calls that were left out because they reported no usage.
        duplicate_calls: Calls that were left out because they are counted elsewhere.
        duplicate_tokens: The tokens of the duplicate calls.
        underpriced_calls: Those of `calls` that cost more than any rate that is listed.
        web_searches: How many searches providers made for the counted calls.
        below_stated: Whether an agent states more for these calls' runs than was recorded.
        unrecorded_usd: How much more. It is not a part of `cost_usd`.
        name: The run's name, if the key is a run.
    """

    json_keys = (
        *("tokens", "cost_usd", "unpriced_tokens", "calls", "partial_calls"),
        *("calls_without_usage", "duplicate_calls", "duplicate_tokens", "name", "lower_bound"),
        *("underpriced_calls", "web_searches", "below_stated", "unrecorded_usd"),
    )
    # Which of these a row has depends on the grouping: see `Cost.json_row`.
    json_types = dict.fromkeys((*GROUPINGS, "tz", "name"), str | None | UnsetType)

    key: str | None
    tokens: Tokens = Tokens()
    cost_usd: float | None = None
    unpriced_tokens: int = 0
    calls: int = 0
    partial_calls: int = 0
    calls_without_usage: int = 0
    duplicate_calls: int = 0
    duplicate_tokens: int = 0
    name: str | None = None
    underpriced_calls: int = 0
    web_searches: int = 0
    below_stated: bool = False
    unrecorded_usd: float = 0.0

    @property
    def lower_bound(self) -> bool:
        """Whether the true cost may be more than `cost_usd`."""
        calls = self.partial_calls + self.underpriced_calls + self.calls_without_usage
        return bool(self.unpriced_tokens or calls or self.below_stated)


class Unpriced(Struct, frozen=True):
    """The tokens of one model that have no known price."""

    model: str | None
    provider: str | None
    tier: str | None
    tokens: int
    server: str | None = None


class Cost(JsonStruct, kw_only=True):
    """The cost of model calls, in groups.

    Attributes:
        total: The sum of every group, including those that were omitted.
        omitted: How many groups a limit kept out of `rows`.
        tz: The time zone in which days are counted.
        prices: The name of the price list.
        own_prices: The models for which the user set a rate.
        stated: By model, what agents state beside our figures, for the runs that are below it.
    """

    by: str
    rows: list[CostRow]
    total: CostRow
    unpriced: list[Unpriced]
    omitted: int = 0
    tz: str = ""
    prices: str = ""
    own_prices: list[str] = []
    stated: list[Difference] = []

    def json_rows(self) -> list[dict[str, Any]]:
        """Return the rows as JSON, each with its key under the name in `by`, such as `day`."""
        return list(map(self.json_row, self.rows))

    def json_row(self, row: CostRow) -> dict[str, Any]:
        return {self.by: row.key} | self._fields(row)

    def as_json(self) -> dict[str, Any]:
        stated = [entry.as_json() for entry in self.stated]
        rows = {"rows": self.json_rows(), "total": self._fields(self.total), "stated": stated}
        return structs.asdict(self) | rows

    def _fields(self, row: CostRow) -> dict[str, Any]:
        fields = row.as_json()
        if self.by != "run":
            del fields["name"]
        return fields | {"tz": self.tz} if self.by in PERIODS else fields


def cost_by(
    by: str,
    usage: Iterable[UsageRow],
    key: Callable[[UsageRow], str | None],
    rates: Callable[[UsageRow], CallRates],
    limit: int | None = None,
) -> Cost:
    """Group and price model calls.

    Args:
        by: What the groups are.
        usage: The calls.
        key: Returns the group of a row of usage.
        rates: Returns the rates that apply to a row of usage.
        limit: The most groups to list.

    Returns:
        The latest periods in order of date, or other groups with the most expensive first.
    """
    groups: defaultdict[str | None, list[_Batch]] = defaultdict(list)
    unpriced: Counter[tuple[str | None, str | None, str | None]] = Counter()
    for (group, rate, *_), row in _sum_batches(usage, key, rates).items():
        groups[group].append(batch := _price(row, rate))
        _, _, unpriced_tokens, _ = batch
        if unpriced_tokens:
            unpriced[row.model, row.provider, row.tier] += unpriced_tokens
    rows = [_cost_row(group, batches) for group, batches in groups.items()]
    if by in PERIODS:
        rows = sorted(rows, key=lambda row: row.key or "", reverse=True)[:limit][::-1]
    else:
        rows = sorted(rows, key=most_expensive_first)[:limit]
    return Cost(
        by=by,
        rows=rows,
        total=_cost_row(None, chain.from_iterable(groups.values())),
        unpriced=sorted(
            (_unpriced(*name, tokens) for name, tokens in unpriced.items()),
            key=lambda entry: (-entry.tokens, str(entry)),
        ),
        omitted=len(groups) - len(rows),
    )


def cost_of(key: str, usage: Iterable[UsageRow], rates: Callable[[UsageRow], CallRates]) -> CostRow:
    """Return the cost of all these calls as one group, named `key`."""
    return _cost_row(key, [_price(row, rates(row)) for row in usage])


def most_expensive_first(row: CostRow) -> tuple[float, int, str]:
    """Return a sort key that puts the most expensive row first."""
    return -(row.cost_usd or 0.0), -row.unpriced_tokens, row.key or ""


def merge_usage_rows(
    usage: Iterable[UsageRow],
    key: Callable[[UsageRow], str | None],
    rates: Callable[[UsageRow], CallRates],
) -> list[UsageRow]:
    """Merge rows of usage into fewer, without changing the cost of any group."""
    return list(_sum_batches(usage, key, rates).values())


def _sum_batches(
    usage: Iterable[UsageRow],
    key: Callable[[UsageRow], str | None],
    rates: Callable[[UsageRow], CallRates],
) -> dict[tuple[Any, ...], UsageRow]:
    """Add up the rows that share a group, rates and model, so there are far fewer to price."""
    batches: dict[tuple[Any, ...], UsageRow] = {}
    for row in usage:
        batch_key = (key(row), rates(row), row.state, row.model, row.provider, row.tier)
        if (batch := batches.get(batch_key)) is None:
            batches[batch_key] = structs.replace(row)
        else:
            _add_usage(batch, row)
    return batches


def _price(row: UsageRow, rates: CallRates) -> _Batch:
    if row.state != "counted":
        return row, None, 0, 0
    return row, *charge_row(rates, row), underpriced_calls(rates, row.calls, row.web_searches)


def _unpriced(model: str | None, seller: str | None, tier: str | None, tokens: int) -> Unpriced:
    provider, server = split_seller(seller)
    return Unpriced(model, provider, tier, tokens, server)


def _add_usage(total: UsageRow, row: UsageRow) -> None:
    total.calls += row.calls
    total.partial_calls += row.partial_calls
    total.input += row.input
    total.output += row.output
    total.cache_read += row.cache_read
    total.cache_write += row.cache_write
    total.cache_write_1h += row.cache_write_1h
    total.web_searches += row.web_searches
    if isinstance(total, Shortfall) and isinstance(row, Shortfall):
        total.usd += row.usd


def _cost_row(key: str | None, batches: Iterable[_Batch]) -> CostRow:
    result = CostRow(key)
    counted: UsageRow | None = None
    for row, usd, unpriced, underpriced in batches:
        if isinstance(row, Shortfall):
            result.below_stated = True
            result.unrecorded_usd = round(result.unrecorded_usd + row.usd, 10)
        elif row.state == "duplicate":
            result.duplicate_calls += row.calls
            result.duplicate_tokens += row.input + row.output + row.cache_read + row.cache_write
        elif row.state == "no usage":
            result.calls_without_usage += row.calls
        elif counted is None:
            counted = structs.replace(row)
        else:
            _add_usage(counted, row)
        result.unpriced_tokens += unpriced
        result.underpriced_calls += underpriced
        if usd is not None:
            result.cost_usd = (result.cost_usd or 0.0) + usd
    if counted:
        result.calls, result.partial_calls = counted.calls, counted.partial_calls
        result.tokens, result.web_searches = sum_tokens([counted]), counted.web_searches
    result.cost_usd = round_usd(result.cost_usd)
    return result
