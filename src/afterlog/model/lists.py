"""Long lists that share their first items, as the calls of a chat share its history."""

from collections.abc import Callable, Iterable
from itertools import takewhile
from operator import eq
from typing import Any, TypeVar

T = TypeVar("T")


class LinkedList:
    """A list, as its `last` item (still in stored form) and the list `before` it."""

    __slots__ = ("_folded", "before", "last", "length")

    def __init__(self, before: "LinkedList | None", last: Any) -> None:
        self.before, self.last = before, last
        self.length: int = before.length + 1 if before else 1
        self._folded: tuple[object, Any] | None = None

    def start(self, length: int) -> "LinkedList | None":
        """Return the list of its first items."""
        node: LinkedList | None = self
        while node and node.length > length:
            node = node.before
        return node

    def fold(self, step: Callable[[T, "LinkedList"], T], initial: T, key: object) -> T:
        """As `functools.reduce`, but items that lists share are visited once for all of them.

        The results are kept in the lists, for the next call with the same `key`.
        """
        waiting: list[LinkedList] = []
        node: LinkedList | None = self
        while node and not (node._folded and node._folded[0] is key):
            waiting.append(node)
            node = node.before
        result: T = node._folded[1] if node and node._folded else initial
        for node in reversed(waiting):
            result = step(result, node)
            node._folded = key, result
        return result


class SharedList:
    """A stored list that continues another one.

    `ref` is its reference in the record, and `resolve` loads the content of that or of an item.
    """

    __slots__ = ("items", "ref", "resolve")

    def __init__(self, items: LinkedList, ref: Any, resolve: Callable[[Any], Any]) -> None:
        self.items, self.ref, self.resolve = items, ref, resolve


def common_prefix_length(first: Iterable[object], second: Iterable[object]) -> int:
    """Return how many items or characters two sequences share before they first differ."""
    return sum(takewhile(bool, map(eq, first, second)))
