"""Reading and copying a chat's history in time that follows its stored size.

Each call of a chat stores only its new messages. Resolving every call's whole list would take
time that grows with the square of the number of calls.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec

from afterlog.model.lists import LinkedList, SharedList
from afterlog.model.values import REF, is_ref
from afterlog.storage.content import INLINE_LIST, PREVIEW, ContentLine, ContentWriter, Resolver
from afterlog.storage.json_values import to_json_value
from afterlog.storage.masking.masker import Masker

_MOST_ITEMS_KEPT = 50_000
_encode = msgspec.json.encode


class SharingResolver(Resolver):
    """A `Resolver` that gives a `SharedList` for a list that continues another."""

    def __init__(self, fetch: Callable[[str], bytes | None]) -> None:
        super().__init__(fetch)
        self._linked: dict[str, LinkedList | None] = {}
        self._continuing: set[str] = set()
        self._items = 0
        self._resolve_whole = Resolver(fetch).resolve

    def resolve(self, value: Any) -> Any:
        if is_ref(value) and value[REF] == "json":
            with suppress(LookupError, ValueError, TypeError, RecursionError):
                sha = str(value["sha256"])
                if sha in self._continuing or self._line(f"json:{sha}").prefix:
                    items = self._link(sha)
                    return SharedList(items, value, self._resolve_whole) if items else []
        return super().resolve(value)

    def _link(self, sha: str) -> LinkedList | None:
        """Return the stored list with this hash, sharing items with those read before."""
        chain: dict[str, ContentLine] = {}
        at: str | None = sha
        while at and at not in self._linked:
            line = self._line(f"json:{at}")
            if at in chain or type(line.value) is not list:
                raise LookupError(at)
            chain[at], at = line, line.prefix
        if not at and self._items > _MOST_ITEMS_KEPT:  # another chat begins
            self._linked, self._continuing, self._items = {}, set(), 0
        linked = self._linked[at] if at else None
        for key, line in reversed(chain.items()):
            linked = linked and linked.start(line.keep)
            for item in line.value:
                linked = LinkedList(linked, item)
            self._linked[key] = linked
            self._continuing.update([key] if line.prefix else [])
            self._items += len(line.value)
        return linked


class _JsonResolver(Resolver):
    """A `Resolver` that leaves long texts and bytes as references."""

    def _content(self, ref: dict[str, Any]) -> Any:
        return super()._content(ref) if ref[REF] == "json" else ref


class TailReader(Resolver):
    """A `Resolver` that can also read a history from its end, as far as it is wanted."""

    def __init__(self, fetch: Callable[[str], bytes | None]) -> None:
        super().__init__(fetch)
        self._json_only = _JsonResolver(fetch)

    def without_long_texts(self, value: Any) -> Any:
        """Return a stored value with its lists and objects, but not its long texts, resolved."""
        return self._json_only.resolve(value)

    def newest_first(self, value: Any) -> Iterator[Any]:
        """Yield a stored list's items from the last, without long texts, until any is missing."""
        if type(value) is list:
            yield from map(self.without_long_texts, reversed(value))
            return
        sha, wanted, seen = value["sha256"] if is_ref(value) else None, None, set()
        with suppress(LookupError, ValueError, TypeError):
            while sha and sha not in seen:
                seen.add(sha)
                line = self._line(f"json:{sha}")
                items = line.value if wanted is None else line.value[: max(wanted - line.keep, 0)]
                yield from map(self.without_long_texts, reversed(items))
                sha, wanted = line.prefix, line.keep if wanted is None else min(wanted, line.keep)


class _PartialList(NamedTuple):
    """A list as it is to be stored, up to and including `item`.

    opened: Has hashed the list's JSON so far, which is `size` bytes and begins with `head`.
    items: Has hashed its items in the way by which `ContentWriter` finds a list that starts alike.
    """

    before: "_PartialList | None"
    item: Any
    length: int
    opened: "hashlib._Hash"
    items: "hashlib._Hash"
    size: int
    head: bytes

    def to_list(self) -> list[Any]:
        items, part = [], self
        while part.before:
            items.append(part.item)
            part = part.before
        return items[::-1]


class SharingContentWriter(ContentWriter):
    """A `ContentWriter` that also takes a `SharedList`, and masks each item once for the file."""

    def __init__(self, known: dict[str, str], masker: Masker, run: str | None) -> None:
        super().__init__(known)
        self._masker, self._run = masker, run

    def shrink(self, value: Any) -> Any:
        if not isinstance(value, SharedList):
            return super().shrink(value)
        empty = _PartialList(None, None, 0, hashlib.sha256(), hashlib.sha256(), 0, b"")
        copy = value.items.fold(partial(self._extended, value), empty, self._known)
        if copy.size < INLINE_LIST:
            return copy.to_list()
        closed = copy.opened.copy()
        closed.update(b"]")
        sha = closed.hexdigest()
        if self._holder(f"json:{sha}") != sha:
            self.lines.append(
                _encode({REF: "json", "sha256": sha, **self._body(copy, sha)}) + b"\n"
            )
            self._added[f"json:{sha}"] = sha
        preview = (copy.head + b"]").decode(errors="ignore")[:PREVIEW]
        return {REF: "json", "sha256": sha, "size": copy.size + 1, "preview": preview}

    def _extended(self, source: SharedList, copy: _PartialList, linked: LinkedList) -> _PartialList:
        """Return the copy of a list with one more item, masked and shrunk."""
        mask = self._masker.for_run(self._run).value
        item = self.shrink(mask(to_json_value(source.resolve(linked.last))))
        text, opened, items = _encode(item), copy.opened.copy(), copy.items.copy()
        piece = (b"," if copy.length else b"[") + text
        opened.update(piece)
        items.update(text + b",")
        head = copy.head if len(copy.head) >= PREVIEW * 4 else (copy.head + piece)[: PREVIEW * 4]
        return _PartialList(copy, item, linked.length, opened, items, copy.size + len(piece), head)

    def _body(self, copy: _PartialList, sha: str) -> dict[str, Any]:
        """Return a list's content line, less the longest prefix that is already stored."""
        new: list[Any] = []
        while copy.before:
            if prefix := self._holder(start := copy.items.hexdigest()):
                return {"prefix": prefix, "keep": copy.length, "value": new[::-1]}
            self._added[start] = sha
            new.append(copy.item)
            copy = copy.before
        return {"value": new[::-1]}
