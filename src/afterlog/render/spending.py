"""What the model calls in a part of a run cost."""

from collections import defaultdict

from msgspec import Struct

from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.render import units
from afterlog.render.text import Styled


class Spent(Struct, gc=False):
    """Some model calls, added up."""

    usd: float = 0
    priced: bool = True
    tokens: int = 0

    def add(self, span: Span) -> None:
        if span.usage and not span.duplicate:
            self.usd += span.cost_usd or 0
            self.priced &= span.cost_usd is not None
            self.tokens += span.usage.total

    def merge(self, other: "Spent") -> None:
        self.usd += other.usd
        self.priced &= other.priced
        self.tokens += other.tokens

    def cell(self) -> Styled:
        """What the calls cost or, where that is not known, their tokens."""
        text = units.money(self.usd) if self.priced else f"{units.count(self.tokens)} tok"
        return Styled(text if self.tokens else "", "dim")


def spent_under(trace: Trace) -> dict[str | None, Spent]:
    """By span, the calls in and under it."""
    spent: defaultdict[str | None, Spent] = defaultdict(Spent)
    for span in reversed(trace.spans):
        if span.usage or span.id in spent:
            spent[span.id].add(span)
            spent[span.parent].merge(spent[span.id])
    return spent
