"""A context window as a stack of layers, and charging the layers for the calls that held them.

The calls of a conversation share their lower layers. A charge is noted on the top layer that it
covers and passed down once, at the end, so the work does not grow with the square of the calls.
"""

from collections.abc import Iterable, Iterator

from afterlog.analysis.context_window.items import KINDS, Item


class Layer:
    """Some tokens of one item, on top of the layers `below`.

    Attributes:
        end: How many tokens the window has up to here.
        by_kind: The same, for each of `KINDS`.
    """

    __slots__ = ("below", "by_kind", "calls", "end", "item", "miss_rate", "rate", "tokens")

    def __init__(self, below: "Layer | None", item: Item, tokens: int) -> None:
        self.below, self.item, self.tokens = below, item, tokens
        self.end: int = tokens + (below.end if below else 0)
        self.by_kind: list[int] = below.by_kind.copy() if below else [0] * len(KINDS)
        self.by_kind[KINDS.index(item.kind)] += tokens
        self.calls, self.rate, self.miss_rate = 0, 0.0, 0.0

    def downwards(self) -> Iterator["Layer"]:
        layer: Layer | None = self
        while layer:
            yield layer
            layer = layer.below


class Ledger:
    """All the layers of one run's windows."""

    def __init__(self) -> None:
        self._layers: list[Layer] = []

    def stack(self, below: Layer | None, shares: Iterable[tuple[Item, int]]) -> Layer | None:
        """Add a layer for each item that has tokens, and return the top one."""
        for item, tokens in shares:
            if tokens > 0:
                item.tokens = item.tokens or tokens
                self._layers.append(below := Layer(below, item, tokens))
        return below

    def charge(self, top: Layer, start: int, end: int, rate: float, *, miss: bool = False) -> None:
        """Charge the tokens from `start` up to `end`, at a price for each.

        `miss` only notes that this much of what was charged is due to a cache miss.
        """
        if start < end and rate:
            _charge_first(top, end, rate, miss)
            _charge_first(top, start, -rate, miss)

    def settle(self) -> list[Item]:
        """Pass the charges down and add them to the items. Return each layer's item, in order."""
        for layer in reversed(self._layers):
            item = layer.item
            item.calls += layer.calls
            item.cost_usd += layer.rate * layer.tokens
            item.miss_usd += layer.miss_rate * layer.tokens
            if below := layer.below:
                below.calls += layer.calls
                below.rate += layer.rate
                below.miss_rate += layer.miss_rate
        return [layer.item for layer in self._layers]


def _charge_first(top: Layer, tokens: int, rate: float, miss: bool) -> None:
    """Charge the window's first tokens."""
    if not tokens:
        return
    layer = next(layer for layer in top.downwards() if layer.end - layer.tokens < tokens)
    overcharge = (layer.end - tokens) * rate
    if miss:
        layer.miss_rate += rate
        layer.item.miss_usd -= overcharge
    else:
        layer.rate += rate
        layer.item.cost_usd -= overcharge
