"""Editing JSON that may hold comments, without changing any other character."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Path = Sequence[str | int]

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = r"//[^\r\n]*|/\*.*?\*/"
_LITERAL = r'[^\s\ufeff{}\[\],:"/]+'
_PUNCTUATION = r"[^\s\ufeff]"
_TOKEN = re.compile(f"{_STRING}|{_COMMENT}|{_LITERAL}|{_PUNCTUATION}", re.DOTALL)


class _Item(NamedTuple):
    """The offsets of a value in its container. `start` is that of its key, if it has one."""

    start: int
    value_start: int
    end: int
    comma: int | None


class Document:
    """JSON text that can be edited in place.

    Raises ValueError, with a position, if it is invalid.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'^([ \t]+)"', text, re.M)
        self._indent = indented[1] if indented else "  "
        if not self._tokens():
            self.text += "{}" + self._newline
        self.value()

    def value(self) -> Any:
        """Parse the text. Comments and trailing commas become spaces, so error positions hold."""
        plain = list(re.sub(r"[^\n]", " ", self.text))
        tokens = self._tokens()
        words = ["[", *(token[0] for token in tokens), "["]
        for before, token, after in zip(words, tokens, words[2:], strict=False):
            if token[0] != "," or before in "[{" or after not in "]}":
                plain[token.start() : token.end()] = token[0]
        return json.loads("".join(plain))

    def append(self, path: Path, value: object, key: str | None = None) -> None:
        """Add a value to the end of the list at `path` or, with a key, of the object there."""
        container, items = self._find(path)
        text, closing = self.text, container.end - 1
        line = text[text.rfind("\n", 0, container.value_start) + 1 :]
        margin = self._newline + line[: len(line) - len(line.lstrip(" \t"))]
        new = json.dumps(value, indent=self._indent, ensure_ascii=False)
        new = "\n" + (f"{json.dumps(key)}: " if key else "") + new
        new = new.replace("\n", margin + self._indent)
        at = len(text[:closing].rstrip())
        last = max(items.values(), default=None)
        if last and last.comma:  # keep the style of trailing commas
            new += ","
        if not last and at == closing:
            new += margin
        self.text = text[:at] + new + text[at:]
        if last and not last.comma:
            self.text = f"{self.text[: last.end]},{self.text[last.end :]}"

    def remove(self, path: Path) -> None:
        """Remove the value at `path`, with its key and its comma."""
        container, items = self._find(path[:-1])
        item = items[path[-1]]
        before = max((other for other in items.values() if other < item), default=None)
        comma = item.comma or (before and before.comma)
        start = len(self.text[: item.start].rstrip())
        if self._ends_in_line_comment(start) and not re.match(r",?\s*\n", self.text[item.end :]):
            start = item.start
        cuts = [(start, item.end), *([(comma, comma + 1)] if comma else [])]
        rest = (
            self.text[container.value_start + 1 : item.start]
            + self.text[item.end : container.end - 1]
        )
        if not rest.strip():
            cuts = [(container.value_start + 1, container.end - 1)]
        for first, last in sorted(cuts, reverse=True):
            self.text = self.text[:first] + self.text[last:]

    def is_empty(self, path: Path) -> bool:
        """Return whether a list or object holds nothing at all, not even a comment."""
        container, _ = self._find(path)
        return not self.text[container.value_start + 1 : container.end - 1].strip()

    def _tokens(self) -> list[re.Match[str]]:
        return [
            token for token in _TOKEN.finditer(self.text) if not token[0].startswith(("//", "/*"))
        ]

    def _ends_in_line_comment(self, end: int) -> bool:
        *_, last = _TOKEN.finditer(self.text, 0, end)
        return last[0].startswith("//")

    def _find(self, path: Path) -> tuple[_Item, dict[str | int, _Item]]:
        """Return the list or object at `path`, and its items by key or index."""
        tokens = self._tokens()
        container = _Item(tokens[0].start(), tokens[0].start(), tokens[-1].end(), None)
        for step in path:
            container = dict(_items(tokens, container))[step]
        return container, dict(_items(tokens, container))


def _items(tokens: list[re.Match[str]], container: _Item) -> Iterator[tuple[str | int, _Item]]:
    """Yield the key or index, and the offsets, of each item of a list or object."""
    opening, *inside = (
        token for token in tokens if container.value_start <= token.start() < container.end
    )
    depth = number = 0
    item_tokens: list[re.Match[str]] = []
    for token in inside:
        if depth or token[0] not in (",", "]", "}"):
            item_tokens.append(token)
            if token[0] in ("[", "{"):
                depth += 1
            elif token[0] in ("]", "}"):
                depth -= 1
        elif item_tokens:
            key, value = (
                (json.loads(item_tokens[0][0]), item_tokens[2])
                if opening[0] == "{"
                else (number, item_tokens[0])
            )
            comma = token.start() if token[0] == "," else None
            yield key, _Item(item_tokens[0].start(), value.start(), item_tokens[-1].end(), comma)
            item_tokens, number = [], number + 1
