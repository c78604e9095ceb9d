"""One content file, read by key: which of its lines some records need, and a copy of just those."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec

from afterlog.model.records import Record
from afterlog.model.values import REF, is_ref
from afterlog.storage.content import ContentLine, ContentWriter, content_in

_decode = msgspec.json.Decoder(ContentLine).decode


class ContentFile:
    """A key is `<format>:<sha256>`.

    places: Where each key's first whole line starts, in the order of the file.
    torn: How many lines were cut short, or hold no content.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.places: dict[str, int] = {}
        self.torn = offset = 0
        file.seek(0)
        for line in file:
            if (found := content_in(line)) and is_json(line[found[1] :]):
                self.places.setdefault(found[0], offset + found[1])
                self.torn += found[1] > 0
            else:
                self.torn += bool(line.strip())
            offset += len(line)

    def fetch(self, key: str) -> bytes | None:
        if key not in self.places:
            return None
        self._file.seek(self.places[key])
        return self._file.readline().rstrip() + b"\n"

    def needed(self, cited: Iterable[str]) -> set[str]:
        """These keys, and those that their values cite at any depth. Some may not be in the file.

        A list that another one only builds on is not needed: its later items may be another run's.
        """
        needed: set[str] = set()
        waiting = set(cited)
        while waiting:
            prefixes = {}
            while waiting:
                needed.add(key := waiting.pop())
                if line := self._json_line(key):
                    waiting |= keys_in(line.value) - needed
                    prefixes[key] = line.prefix
            for key, prefix in prefixes.items():
                if prefix and f"json:{prefix}" not in needed:
                    waiting |= keys_in(self._items(key)) - needed
        return needed

    def prefixes(self, keys: Iterable[str]) -> set[str]:
        """The lists that these build on, directly or not."""
        found: set[str] = set()
        for key in keys:
            while (key := self.prefix(key)) and key not in found:
                found.add(key)
        return found

    def prefix(self, key: str) -> str:
        """The key of the list that this one builds on. It is empty if there is none."""
        line = self._json_line(key)
        return f"json:{line.prefix}" if line and line.prefix else ""

    def copy(
        self, keys: Collection[str], write: Callable[[bytes], object], written: Collection[str] = ()
    ) -> None:
        """Write these lines. A list that builds on one that is left out is stored afresh."""
        known: dict[str, str] = {}
        for key in self.places:
            if key not in keys or key in written:
                continue
            prefix = self.prefix(key)
            if not prefix or prefix in keys or (items := self._items(key)) is None:
                write(self.fetch(key) or b"")
                continue
            spill = ContentWriter(known)
            if is_ref(ref := spill.move(items)) and key.endswith(ref["sha256"]):
                spill.save(write)
            else:  # another program hashed it, in a spelling of its own
                line = {REF: "json", "sha256": key.removeprefix("json:"), "value": items}
                write(msgspec.json.encode(line) + b"\n")

    def _json_line(self, key: str) -> ContentLine | None:
        with suppress(ValueError, RecursionError):
            if key.startswith("json:") and (line := self.fetch(key)):
                return _decode(line)
        return None

    def _items(self, key: str) -> list[Any] | None:
        """A whole list, with its references. None if a line that it builds on is missing."""
        chain: dict[str, ContentLine] = {}
        while key not in chain and (line := self._json_line(key)) and type(line.value) is list:
            chain[key] = line
            if not line.prefix:
                items: list[Any] = []
                for part in reversed(chain.values()):
                    items[part.keep :] = part.value
                return items
            key = f"json:{line.prefix}"
        return None


def cited_by(record: Record) -> set[str]:
    """The keys of the content that a stored record refers to."""
    return keys_in([record.data, *(artifact.value for artifact in record.artifacts or ())])


def keys_in(value: Any) -> set[str]:
    return {f"{ref[REF]}:{ref['sha256']}" for ref in _references(value)}


def is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _references(value: Any) -> Iterator[dict[str, Any]]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if is_ref(value):
            yield value
        elif type(value) is dict:
            waiting += value.values()
        elif type(value) is list:
            waiting += value
