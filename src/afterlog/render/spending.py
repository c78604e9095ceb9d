"""Adds up the cost of the model calls under each span of a run."""

from collections import defaultdict

from msgspec import Struct

from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.render import units
from afterlog.render.text import Styled


class Spent(Struct, gc=False):
    """The total of some model calls. `priced` is false if any of them has no known cost."""

    usd: float = 0
    priced: bool = True
    tokens: int = 0
    lower_bound: bool = False

    def add(self, span: Span) -> None:
        """Add a span's own usage, unless it is counted elsewhere."""
        self.lower_bound |= span.lower_bound
        if span.usage and not span.duplicate:
            self.usd += span.cost_usd or 0
            self.priced &= span.cost_usd is not None
            self.tokens += span.usage.total

    def merge(self, other: "Spent") -> None:
        self.usd += other.usd
        self.priced &= other.priced
        self.tokens += other.tokens
        self.lower_bound |= other.lower_bound

    def cell(self) -> Styled:
        """Format the cost or, if that is not known, the number of tokens."""
        money = units.money(self.usd) + ("+" if self.lower_bound else "")
        text = money if self.priced else f"{units.count(self.tokens)} tok"
        return Styled(text if self.tokens else "", "dim")


def spent_under(trace: Trace) -> dict[str | None, Spent]:
    """Return, by span id, the total of the calls in each span's subtree."""
    spent: defaultdict[str | None, Spent] = defaultdict(Spent)
    for span in reversed(trace.spans):
        if span.is_call or span.id in spent:
            spent[span.id].add(span)
            spent[span.parent].merge(spent[span.id])
    if trace.run.below_stated:
        spent[trace.root.id].lower_bound = True
    return spent
