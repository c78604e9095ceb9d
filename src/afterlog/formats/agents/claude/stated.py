"""Claude Code's own totals for a session, which include calls that the transcript leaves out."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from afterlog.model.records import MAX_COUNT, Count

Dollars = Annotated[float, Meta(ge=0, le=MAX_COUNT)]


class ModelTotals(Struct, omit_defaults=True, gc=False):
    """One model's part of a `cost-state` row."""

    cost_usd: Dollars = field(default=0, name="costUSD")
    input: Count = field(default=0, name="inputTokens")
    output: Count = field(default=0, name="outputTokens")
    cache_read: Count = field(default=0, name="cacheReadInputTokens")
    cache_write: Count = field(default=0, name="cacheCreationInputTokens")
    web_searches: Count = field(default=0, name="webSearchRequests")


class StatedTotals(Struct, omit_defaults=True):
    """Adds up a session's `cost-state` rows. The field names are stored.

    Each row has the totals since the agent began to count. It goes on counting when a session is
    resumed or forked. If it has to begin again, it states a new start time.

    Attributes:
        since: The start time of the latest row.
        latest: That row's cost, and its totals by model.
        earlier: The same for the last row of each earlier count.
    """

    since: float | None = None
    latest: tuple[float, dict[str, ModelTotals]] | None = None
    earlier: list[tuple[float, dict[str, ModelTotals]]] = []

    def add(self, since: float | None, cost_usd: float, models: dict[str, ModelTotals]) -> None:
        """Take a row's totals, in place of the last row's if both count from the same time."""
        if self.latest and since != self.since:
            self.earlier.append(self.latest)
        self.since, self.latest = since, (cost_usd, models)

    def sums(self) -> tuple[float, dict[str, dict[str, Any]]]:
        """Return the whole session's cost, and its cost and tokens by model."""
        counts = [*self.earlier, *filter(None, [self.latest])]
        by_model: dict[str, dict[str, Any]] = {}
        for _, models in counts:
            for model, totals in models.items():
                sums = by_model.setdefault(model, {})
                for name in ModelTotals.__struct_fields__:
                    sums[name] = sums.get(name, 0) + getattr(totals, name)
        return sum(cost for cost, _ in counts), by_model
