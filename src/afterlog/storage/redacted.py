"""Recognising the texts that were given to `redact`, without storing them.

Each is kept as a salted hash. Hashing at every offset of an import would be far too slow, so each
also has a hint: two bits of each of its first bytes. Only where a hint fits is a hash made.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from afterlog.model.records import Record
from afterlog.model.values import Binary
from afterlog.storage.keywords import Keywords
from afterlog.storage.masking.known import spellings

RULE = "redacted"
MARKER = f"[masked: {RULE}]"

_HINT_BYTES = 8
_HINTS = bytes(b"0123"[byte & 3] for byte in range(256))
_WINDOW = 1024 * 1024
_TEXT_FIELDS = ("name", "error", "summary", "source", "scope", "call", "data")


class Redacted(msgspec.Struct, tag="redacted", frozen=True):
    """One spelling of one text. `length` is in bytes."""

    length: int
    hint: str
    salt: str
    hash: str

    def matches(self, data: bytes) -> bool:
        return _hash(data, self.salt) == self.hash


class RedactedTexts:
    """Replaces each of the texts, wherever it is, with a marker. It is false if there are none."""

    def __init__(self, entries: Sequence[Redacted]) -> None:
        self.entries = entries
        self._by_hint: dict[bytes, list[Redacted]] = {}
        for entry in entries:
            self._by_hint.setdefault(entry.hint.encode(), []).append(entry)
        self._groups = list(self._by_hint.values())
        self._hints = Keywords(list(self._by_hint)) if entries else None

    def __bool__(self) -> bool:
        return bool(self.entries)

    def entries_for(self, texts: Iterable[str]) -> list[Redacted]:
        """Return new entries for the spellings of these texts that have none yet."""
        entries = []
        for data in {spelling for text in texts for spelling in spellings(text)}:
            hint, salt = data[:_HINT_BYTES].translate(_HINTS), os.urandom(16).hex()
            if not any(entry.matches(data) for entry in self._by_hint.get(hint, ())):
                entries.append(Redacted(len(data), hint.decode(), salt, _hash(data, salt)))
        return entries

    def mask_record(self, record: Record) -> Record:
        """Return a masked copy of a record whose content is in place."""
        record = replace(record, **{key: self.mask(getattr(record, key)) for key in _TEXT_FIELDS})
        record.findings = record.findings and [
            replace(finding, rule=self.mask(finding.rule), message=self.mask(finding.message))
            for finding in record.findings
        ]
        record.artifacts = record.artifacts and [
            replace(artifact, name=self.mask(artifact.name), value=self.mask(artifact.value))
            for artifact in record.artifacts
        ]
        if record.writer:
            record.writer = replace(record.writer, host=self.mask(record.writer.host))
        return record

    def mask(self, value: Any) -> Any:
        """Return a masked copy of a JSON value. A number is masked only as a whole."""
        if type(value) is str:
            data = value.encode(errors="surrogatepass")
            masked = self._mask_bytes(data)
            return value if masked is data else masked.decode(errors="surrogatepass")
        if type(value) is dict:
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        if type(value) is list:
            return [self.mask(item) for item in value]
        if isinstance(value, bytes):
            return Binary(self._mask_bytes(value))
        if type(value) in (int, float) and self.mask(str(value)) == MARKER:
            return MARKER
        return value

    def _mask_bytes(self, data: bytes) -> bytes:
        if not self._hints:
            return data
        matches = []
        for base in range(0, len(data), _WINDOW):
            hints = data[base : base + _WINDOW + _HINT_BYTES].translate(_HINTS)
            for hint_end, group in self._hints.find(hints):
                for entry in self._groups[group]:
                    start = base + hint_end - len(entry.hint)
                    end = start + entry.length
                    if entry.matches(data[start:end]) and not _in_marker(data, start, end):
                        matches.append((start, end))
        pieces, done = [], 0
        for start, end in sorted(matches):
            if start >= done:
                pieces += [data[done:start], MARKER.encode()]
            done = max(done, end)
        return b"".join([*pieces, data[done:]]) if pieces else data


def _in_marker(data: bytes, start: int, end: int) -> bool:
    """Whether a match is inside a marker. A password such as `secret` is also a word of those."""
    opened = data.rfind(b"[masked: ", max(0, start - 64), start + len("[masked: "))
    return opened >= 0 and end - 1 <= data.find(b"]", opened, opened + 64)


def _hash(data: bytes, salt: str) -> str:
    return hashlib.sha256(salt.encode() + data).hexdigest()[:32]
