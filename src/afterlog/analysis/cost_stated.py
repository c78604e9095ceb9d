"""Compares the list price of a run's calls with what its agent or provider says that they cost."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from afterlog.analysis.cost_rates import CallRates, charge_row, round_usd
from afterlog.model.rows import Difference, Run, StatedTotal, UsageRow

_ROUNDING_USD = 0.00005


class Shortfall(UsageRow):
    """Marks the group of some calls as costing more than they show, by at least `usd`."""

    usd: float = 0.0


def differences(
    stated: Iterable[StatedTotal],
    rates: Callable[[UsageRow], CallRates],
    is_own_price: Callable[[str | None, str | None], bool],
) -> list[Difference]:
    """Return each stated total beside ours for the same calls.

    Args:
        stated: A run's stated totals.
        rates: Returns the rates that apply to a row of usage.
        is_own_price: Says whether the user set the rates of a model and provider. The agent does
            not know those, so only the tokens are then compared.
    """
    compared = []
    for total in stated:
        is_comparable = not any(is_own_price(row.model, row.provider) for row in total.calls)
        usd = sum(charge_row(rates(row), row)[0] or 0.0 for row in total.calls)
        tokens = sum(r.input + r.output + r.cache_read + r.cache_write for r in total.calls)
        stated_usd = round_usd(total.cost_usd) if is_comparable else None
        compared.append(Difference(total.model, stated_usd, round(usd, 10), total.tokens, tokens))
    return compared


def is_short(compared: list[Difference]) -> bool:
    """Return whether more was stated than recorded, in dollars or in tokens.

    Only the sums count, since the two may give one model different names.
    """
    return (
        sum(entry.extra_usd for entry in compared) > _ROUNDING_USD
        or sum(entry.extra_tokens for entry in compared) > 0
    )


def is_same(entry: Difference) -> bool:
    """Return whether the stated figures are ours, but for rounding."""
    return abs(entry.extra_usd) <= _ROUNDING_USD and not entry.extra_tokens


def shortfalls(run: Run) -> Iterator[Shortfall]:
    """Yield a row for each place where the cost that a run did not record may belong.

    It is not known when that was spent, so the dollars go with a model's last calls.
    """
    for total, entry in zip(run.stated_totals, run.stated, strict=True):
        if not is_short([entry]):
            continue
        places = total.calls or [row for other in run.stated_totals for row in other.calls]
        places = places or [UsageRow("", "", None, None, None, run.start_us, 0, "counted")]
        last = max(places, key=lambda row: row.at_us)
        for row in places:
            yield Shortfall(
                *(run.id, run.scope, row.model if total.calls else total.model, None, None),
                *(row.at_us, 0, "unrecorded"),
                branch=row.branch,
                usd=max(entry.extra_usd, 0.0) if row is last else 0.0,
            )


def sum_by_model(compared: Iterable[Difference]) -> list[Difference]:
    """Add up the differences of several runs, and return them with the largest first."""
    groups: defaultdict[str | None, list[Difference]] = defaultdict(list)
    for entry in compared:
        groups[entry.model].append(entry)
    sums = [total_of(group, model) for model, group in groups.items()]
    return sorted(sums, key=lambda entry: (-entry.extra_usd, entry.model or ""))


def total_of(compared: list[Difference], model: str | None = None) -> Difference:
    """Add up differences. Where a figure was not stated, ours stands in for it."""
    usd = round(sum(entry.cost_usd for entry in compared), 10)
    total = Difference(model, None, usd, None, sum(entry.tokens for entry in compared))
    if any(entry.stated_usd is not None for entry in compared):
        stated_usd = usd + sum(entry.extra_usd for entry in compared)
        total = structs.replace(total, stated_usd=round_usd(stated_usd))
    if any(entry.stated_tokens is not None for entry in compared):
        stated_tokens = total.tokens + sum(entry.extra_tokens for entry in compared)
        total = structs.replace(total, stated_tokens=stated_tokens)
    return total
