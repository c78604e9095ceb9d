"""Secrets that are known by their value, because a variable held them or a rule has found them."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, quote_plus

import msgspec

from afterlog.storage.keywords import Keywords
from afterlog.storage.masking.rule import Match

MOST_VALUES = 4096
_LONGEST_KEYWORD = 32


class _Group(NamedTuple):
    """Some values, the spellings of each with the name for its marker, and a scanner for them."""

    values: dict[str, str]
    spellings: list[tuple[bytes, str]]
    keywords: Keywords


class KnownValues:
    """A growing set of secret values, of which it keeps at least the latest `MOST_VALUES`.

    A scanner cannot be added to. So each new value gets a scanner of its own, and two scanners of
    about one size are merged. Adding a value and scanning a text then both take logarithmic time.
    """

    def __init__(self) -> None:
        self.groups: list[_Group] = []
        self.added = 0

    def is_full(self) -> bool:
        """Whether old values may have been dropped."""
        return self.added >= 2 * MOST_VALUES

    def add(self, values: Mapping[str, str]) -> bool:
        """Add values, each with the name for its marker. Return whether any of them was new."""
        new = {
            value: name
            for value, name in values.items()
            if value.strip()[:1] > "\0" and not any(value in group.values for group in self.groups)
        }
        if not new:
            return False
        self.added += len(new)
        merged = []
        for group in reversed(self.groups.copy()):
            if len(group.values) > len(new) or len(group.values) >= MOST_VALUES:
                break
            merged.append(group)
            new = group.values | new
        # In this order, another thread that adds or scans at the same time loses no value.
        self.groups.append(_group(new))
        full = [group for group in self.groups if len(group.values) >= MOST_VALUES]
        for group in merged + full[:-1]:
            if group in self.groups:
                self.groups.remove(group)
        return True

    def occur_in(self, line: bytes) -> bool:
        """Whether a line of JSON might hold one of the values."""
        for group in self.groups.copy():  # noqa: SIM110  # a generator would double the time
            if group.keywords.find(line):
                return True
        return False

    def find(self, text: bytes) -> list[Match]:
        matches = []
        for group in self.groups.copy():
            for end, index in group.keywords.find(text):
                spelling, name = group.spellings[index]
                start = end - len(_keyword(spelling))
                if text.startswith(spelling, start):
                    matches.append(Match(start, start + len(spelling), name))
        return matches


def _group(values: dict[str, str]) -> _Group:
    texts = [(text, name) for value, name in values.items() for text in spellings(value.strip())]
    texts = [(text, name) for text, name in texts if _keyword(text)]
    return _Group(values, texts, Keywords([_keyword(text) for text, _ in texts]))


def _keyword(spelling: bytes) -> bytes:
    return spelling[:_LONGEST_KEYWORD].partition(b"\0")[0]


def spellings(text: str) -> set[bytes]:
    """A text as it is, and as JSON, `repr`, a URL and a terminal spell it; each also in JSON."""
    data = text.encode(errors="surrogateescape")
    text = text.encode(errors="backslashreplace").decode()
    forms = {text, _in_json(text), "".join(map(_as_ascii, _in_json(text))), repr(text)[1:-1]}
    forms |= {quote(data, safe=""), quote(data), quote_plus(data), text.replace("\n", "\r\n")}
    return {data, *(form.encode() for form in {*forms, *map(_in_json, forms)})}


def _in_json(text: str) -> str:
    return msgspec.json.encode(text).decode()[1:-1]


def _as_ascii(character: str) -> str:
    """Spell a character as JSON that is kept to ASCII does."""
    if character.isascii():
        return character
    units = memoryview(character.encode("utf-16")).cast("H")[1:]  # less the byte order mark
    return "".join(f"\\u{unit:04x}" for unit in units)
