"""Storing a chat's next request in time that follows what is new in it.

A request repeats all the earlier messages and tools. The writer would store only the new ones, but
would first mask and hash them all. Given a `SharedList`, it takes each item once.
"""

from functools import reduce
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from afterlog.model.lists import LinkedList, SharedList
from afterlog.recording.span import Span
from afterlog.storage.json_values import to_json_value
from afterlog.storage.masking.masker import masker_for

_MOST_LISTS = 32


class _Sent(NamedTuple):
    """A list that a request held. It is of use only to later requests with the same `key`."""

    key: object
    items: list[Any]
    linked: LinkedList | None


class Histories:
    """The messages and tools of the latest requests."""

    def __init__(self) -> None:
        self._recent: list[_Sent] = []

    def share(self, parent: Span, field: str, items: list[Any]) -> list[Any] | SharedList:
        """Return what to record in place of `items`, as a field of a call under `parent`."""
        if not (parent.sink and parent.sink.privacy.content and parent.run):
            return items
        # Secrets are remembered by run, and a write that failed may have held some of the items.
        key = (parent.run, parent.sink.dropped, field)
        recent = self._recent
        matches = [(_common_start(s.items, items), s) for s in recent if s.key == key]
        kept, earlier = max(matches, key=lambda match: match[0], default=(0, _Sent(key, [], None)))
        # A secret that a new item gives away must be masked in the rest of the record too.
        if kept and masker_for(parent.sink.privacy).secrets_in(to_json_value(items[kept:])):
            kept = 0
        linked = reduce(LinkedList, items[kept:], earlier.linked and earlier.linked.start(kept))
        replaced = earlier if kept * 2 > len(earlier.items) else None
        sent = _Sent(key, earlier.items[:kept] + items[kept:], linked)
        self._recent = [sent, *(s for s in recent if s is not replaced)][:_MOST_LISTS]
        return SharedList(linked, items, lambda item: item) if kept and linked else items


def _common_start(first: list[Any], second: list[Any]) -> int:
    """Return how many items two lists have in common before they first differ."""
    return sum(takewhile(bool, map(eq, first, second)))
