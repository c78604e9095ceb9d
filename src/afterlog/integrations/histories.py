"""Storing a chat's next request in time that follows what is new in it.

A request repeats all the earlier messages and tools. The writer would store only the new ones, but
would first mask and hash them all. Given a `SharedList`, it takes each item once.

A secret that one message gives away is masked in the rest of its record and of its run. For that,
the writer must see the message: so it gets the whole list when such a message is new to a run.
"""

from bisect import bisect_right
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from afterlog.model.lists import LinkedList, SharedList, common_prefix_length
from afterlog.recording.span import Span
from afterlog.storage.json_values import to_json_value
from afterlog.storage.masking.masker import masker_for

_MOST_LISTS = 32
_MOST_BYTES = 32 * 1024 * 1024


class _Sent(NamedTuple):
    """A list that a request held.

    Attributes:
        key: It is of use only to later requests with the same key.
        size: That of its request, in bytes.
        searched: How many of its items have been searched for secrets.
        secrets_run: If they give any away, the run that knows those.
    """

    key: object
    items: list[Any]
    linked: LinkedList | None
    size: int = 0
    searched: int = 0
    secrets_run: object = None


class Histories:
    """The messages and tools of the latest requests."""

    def __init__(self) -> None:
        self._recent: list[_Sent] = []

    def share(
        self, parent: Span, field: str, items: list[Any], size: int
    ) -> list[Any] | SharedList:
        """Return what to record in place of `items`, as a field of a call under `parent`.

        `size` is that of the request, in bytes.
        """
        if not ((sink := parent.sink) and sink.privacy.content):
            return items
        key = (id(sink), sink.dropped, field)  # a write that failed may have held some of the items
        kept, earlier = self._take_most_alike(key, items)
        run, secrets_run = parent.run or object(), earlier.secrets_run
        searched = len(items) if kept else 0
        unsearched = items[min(kept, earlier.searched) : searched]
        if secrets_run not in (None, run) or (
            unsearched and masker_for(sink.privacy).secrets_in(to_json_value(unsearched))
        ):
            kept, secrets_run = 0, run
        linked = reduce(LinkedList, items[kept:], earlier.linked and earlier.linked.start(kept))
        sent = _Sent(key, earlier.items[:kept] + items[kept:], linked, size, searched, secrets_run)
        recent = [sent, *self._recent[: _MOST_LISTS - 1]]
        self._recent = recent[: bisect_right([*accumulate(s.size for s in recent)], _MOST_BYTES)]
        return SharedList(linked, items, lambda item: item) if kept and linked else items

    def _take_most_alike(self, key: object, items: list[Any]) -> tuple[int, _Sent]:
        """Return how many first items a recent list has too, and that list, if it has half."""
        matches = [(common_prefix_length(s.items, items), s) for s in self._recent if s.key == key]
        kept, best = max(matches, key=lambda match: match[0], default=(0, None))
        if not best or kept * 2 < len(items):
            return 0, _Sent(key, [], None)
        if kept * 2 > len(best.items):  # the new list takes its place
            self._recent = [sent for sent in self._recent if sent is not best]
        return kept, best
