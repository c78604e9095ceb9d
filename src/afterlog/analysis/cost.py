"""What the model calls cost, in groups, with an account of all that was left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, Literal

from msgspec import Struct, structs

from afterlog.analysis.cost_rates import charge, tidy
from afterlog.config.prices import Rates
from afterlog.model.rows import Tokens, UsageRow
from afterlog.model.totals import add_up

By = Literal["day", "model", "scope", "run"]
_Batch = tuple[UsageRow, float | None, int]
"""Calls at one rate, with their dollars and their tokens that have no price."""


class CostRow(Struct, gc=False):
    """The calls of one day, model, scope or run.

    `calls` were counted, and `tokens` are theirs. Of those, `partial_calls` never reported their
    final count, and `unpriced_tokens` have no known price. The rest were left out.
    """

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

    @property
    def lower_bound(self) -> bool:
        """Whether the true cost may be more than `cost_usd`."""
        return bool(self.unpriced_tokens or self.partial_calls or self.calls_without_usage)


class Unpriced(Struct, frozen=True):
    model: str | None
    provider: str | None
    tier: str | None
    tokens: int


class Cost(Struct, kw_only=True):
    """`total` covers every group, also the `omitted` ones that a limit kept out of `rows`.

    `prices` names the price list, and `own_prices` the models for which the user set a rate.
    """

    by: By
    rows: list[CostRow]
    total: CostRow
    unpriced: list[Unpriced]
    omitted: int = 0
    tz: str = ""
    prices: str = ""
    own_prices: list[str] = []

    def json_rows(self) -> list[dict[str, Any]]:
        """The rows, each with its key under `day`, `model`, `scope` or `run`."""
        return list(map(self.json_row, self.rows))

    def json_row(self, row: CostRow) -> dict[str, Any]:
        return {self.by: row.key} | self._fields(row)

    def as_json(self) -> dict[str, Any]:
        return structs.asdict(self) | {"rows": self.json_rows(), "total": self._fields(self.total)}

    def _fields(self, row: CostRow) -> dict[str, Any]:
        fields = structs.asdict(row) | {"lower_bound": row.lower_bound}
        del fields["key"]
        if self.by != "run":
            del fields["name"]
        return fields | {"tz": self.tz} if self.by == "day" else fields


def cost_by(
    by: By,
    spend: Iterable[UsageRow],
    key: Callable[[UsageRow], str | None],
    rates: Callable[[UsageRow], Rates],
    limit: int | None = None,
) -> Cost:
    """Days come in order, and a limit keeps the latest. Other groups come dearest first."""
    groups: defaultdict[str | None, list[_Batch]] = defaultdict(list)
    unpriced: Counter[tuple[str | None, str | None, str | None]] = Counter()
    for (group, rate, *_), row in _batches(spend, key, rates).items():
        groups[group].append(batch := _charged(row, rate))
        if tokens := batch[2]:
            unpriced[row.model, row.provider, row.tier] += tokens
    rows = [_cost_row(group, batches) for group, batches in groups.items()]
    if by == "day":
        rows = sorted(rows, key=lambda row: row.key or "", reverse=True)[:limit][::-1]
    else:
        rows = sorted(rows, key=dearest_first)[:limit]
    return Cost(
        by=by,
        rows=rows,
        total=_cost_row(None, chain.from_iterable(groups.values())),
        unpriced=sorted(
            (Unpriced(*name, tokens) for name, tokens in unpriced.items()),
            key=lambda one: (-one.tokens, str(one)),
        ),
        omitted=len(groups) - len(rows),
    )


def cost_of(key: str, spend: Iterable[UsageRow], rates: Callable[[UsageRow], Rates]) -> CostRow:
    """One group's row."""
    return _cost_row(key, [_charged(row, rates(row)) for row in spend])


def dearest_first(row: CostRow) -> tuple[float, int, str]:
    return -(row.cost_usd or 0.0), -row.unpriced_tokens, row.key or ""


def condensed(
    spend: Iterable[UsageRow],
    key: Callable[[UsageRow], str | None],
    rates: Callable[[UsageRow], Rates],
) -> list[UsageRow]:
    """Fewer rows that have the same cost in each group."""
    return list(_batches(spend, key, rates).values())


def _batches(
    spend: Iterable[UsageRow],
    key: Callable[[UsageRow], str | None],
    rates: Callable[[UsageRow], Rates],
) -> dict[tuple[Any, ...], UsageRow]:
    """Rows are added up before they are priced: there are far fewer sums than rows."""
    sums: dict[tuple[Any, ...], UsageRow] = {}
    for row in spend:
        alike = (key(row), rates(row), row.state, row.model, row.provider, row.tier)
        if (batch := sums.get(alike)) is None:
            sums[alike] = structs.replace(row)
        else:
            _add(batch, row)
    return sums


def _charged(row: UsageRow, rates: Rates) -> _Batch:
    return row, *(charge(rates, row, row.calls) if row.state == "counted" else (None, 0))


def _add(to: UsageRow, row: UsageRow) -> None:
    to.calls += row.calls
    to.partial_calls += row.partial_calls
    to.input += row.input
    to.output += row.output
    to.cache_read += row.cache_read
    to.cache_write += row.cache_write
    to.cache_write_1h += row.cache_write_1h


def _cost_row(key: str | None, batches: Iterable[_Batch]) -> CostRow:
    result = CostRow(key)
    counted: UsageRow | None = None
    for row, usd, unpriced in batches:
        if row.state == "duplicate":
            result.duplicate_calls += row.calls
            result.duplicate_tokens += row.input + row.output + row.cache_read + row.cache_write
        elif row.state == "no usage":
            result.calls_without_usage += row.calls
        elif counted is None:
            counted = structs.replace(row)
        else:
            _add(counted, row)
        result.unpriced_tokens += unpriced
        if usd is not None:
            result.cost_usd = (result.cost_usd or 0.0) + usd
    if counted:
        result.calls, result.partial_calls = counted.calls, counted.partial_calls
        result.tokens = add_up([counted])
    result.cost_usd = tidy(result.cost_usd)
    return result
