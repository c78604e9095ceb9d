"""Reading a content file by key, to find and copy the lines that some records need."""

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
            if (head := content_in(line)) and is_json(line[head[1] :]):
                self.places.setdefault(head[0], offset + head[1])
                self.torn += head[1] > 0
            else:
                self.torn += bool(line.strip())
            offset += len(line)

    def fetch(self, key: str) -> bytes | None:
        """Return the content line for a key, or None if the file lacks it."""
        if key not in self.places:
            return None
        self._file.seek(self.places[key])
        return self._file.readline().rstrip() + b"\n"

    def needed(self, cited: Iterable[str]) -> set[str]:
        """Return these keys and all that their values refer to. Some may not be in the file.

        A list that another one only continues is not needed: its later items may be another run's.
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
        """Return the keys of the lists that these continue, directly or not."""
        prefixes: set[str] = set()
        for key in keys:
            while (key := self.prefix(key)) and key not in prefixes:
                prefixes.add(key)
        return prefixes

    def prefix(self, key: str) -> str:
        """Return the key of the list that this one continues, or an empty string."""
        line = self._json_line(key)
        return f"json:{line.prefix}" if line and line.prefix else ""

    def copy(
        self, keys: Collection[str], write: Callable[[bytes], object], written: Collection[str] = ()
    ) -> None:
        """Write the lines of these keys. A list whose prefix is left out is stored whole."""
        known: dict[str, str] = {}
        for key in self.places:
            if key not in keys or key in written:
                continue
            prefix = self.prefix(key)
            if not prefix or prefix in keys or (items := self._items(key)) is None:
                write(self.fetch(key) or b"")
                continue
            writer = ContentWriter(known)
            if is_ref(ref := writer.move(items)) and key.endswith(ref["sha256"]):
                writer.save(write)
            else:  # another program hashed it, in a spelling of its own
                line = {REF: "json", "sha256": key.removeprefix("json:"), "value": items}
                write(msgspec.json.encode(line) + b"\n")

    def _json_line(self, key: str) -> ContentLine | None:
        with suppress(ValueError, RecursionError):
            if key.startswith("json:") and (line := self.fetch(key)):
                return _decode(line)
        return None

    def _items(self, key: str) -> list[Any] | None:
        """Return a whole list, with its references, or None if a part of it is missing."""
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
    """Return the keys of the content that a stored record refers to."""
    return keys_in([record.data, *(artifact.value for artifact in record.artifacts or ())])


def keys_in(value: Any) -> set[str]:
    """Return the keys of the references at any depth of a value."""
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
