"""Editing JSON that may hold comments, leaving every other character as it is."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Path = Sequence[str | int]

_TOKEN = re.compile(
    r'"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/|[^\s\ufeff{}\[\],:"/]+|[^\s\ufeff]', re.S
)


class _Item(NamedTuple):
    """A value in its container. `start` is where its key does, and `inner` where it does itself."""

    start: int
    inner: int
    end: int
    comma: int | None


class Document:
    """Raises ValueError, with a line and column, for text that is not JSON."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'^([ \t]+)"', text, re.M)
        self._indent = indented[1] if indented else "  "
        if not self._tokens():
            self.text += "{}" + self._newline
        self.value()

    def value(self) -> Any:
        """Comments and trailing commas become spaces, so an error's position stays true."""
        plain = list(re.sub(r"[^\n]", " ", self.text))
        tokens = self._tokens()
        words = ["[", *(token[0] for token in tokens), "["]
        for before, token, after in zip(words, tokens, words[2:], strict=False):
            if token[0] != "," or before in "[{" or after not in "]}":
                plain[token.start() : token.end()] = token[0]
        return json.loads("".join(plain))

    def append(self, path: Path, value: object, key: str | None = None) -> None:
        """Add a value to the end of the list at `path` or, with a key, of the object there."""
        holder, items = self._find(path)
        text, closing = self.text, holder.end - 1
        line = text[text.rfind("\n", 0, holder.inner) + 1 :]
        margin = self._newline + line[: len(line) - len(line.lstrip(" \t"))]
        new = json.dumps(value, indent=self._indent, ensure_ascii=False)
        new = "\n" + (f"{json.dumps(key)}: " if key else "") + new
        new = new.replace("\n", margin + self._indent)
        at = len(text[:closing].rstrip())
        last = max(items.values(), default=None)
        new += "," if last and last.comma else ""
        new += margin if not last and at == closing else ""
        self.text = text[:at] + new + text[at:]
        if last and not last.comma:
            self.text = f"{self.text[: last.end]},{self.text[last.end :]}"

    def remove(self, path: Path) -> None:
        holder, items = self._find(path[:-1])
        item = items[path[-1]]
        before = max((other for other in items.values() if other < item), default=None)
        comma = item.comma or (before and before.comma)
        start = len(self.text[: item.start].rstrip())
        if self._ends_in_line_comment(start) and not re.match(r",?\s*\n", self.text[item.end :]):
            start = item.start
        cuts = [(start, item.end), *([(comma, comma + 1)] if comma else [])]
        rest = self.text[holder.inner + 1 : item.start] + self.text[item.end : holder.end - 1]
        if not rest.strip():
            cuts = [(holder.inner + 1, holder.end - 1)]
        for first, last in sorted(cuts, reverse=True):
            self.text = self.text[:first] + self.text[last:]

    def is_empty(self, path: Path) -> bool:
        """Whether a list or object holds nothing at all, not even a comment."""
        holder, _ = self._find(path)
        return not self.text[holder.inner + 1 : holder.end - 1].strip()

    def _tokens(self) -> list[re.Match[str]]:
        return [t for t in _TOKEN.finditer(self.text) if not t[0].startswith(("//", "/*"))]

    def _ends_in_line_comment(self, end: int) -> bool:
        *_, last = _TOKEN.finditer(self.text, 0, end)
        return last[0].startswith("//")

    def _find(self, path: Path) -> tuple[_Item, dict[str | int, _Item]]:
        tokens = self._tokens()
        holder = _Item(tokens[0].start(), tokens[0].start(), tokens[-1].end(), None)
        for step in path:
            holder = dict(_items(tokens, holder))[step]
        return holder, dict(_items(tokens, holder))


def _items(tokens: list[re.Match[str]], holder: _Item) -> Iterator[tuple[str | int, _Item]]:
    opening, *inside = (t for t in tokens if holder.inner <= t.start() < holder.end)
    depth = number = 0
    own: list[re.Match[str]] = []
    for token in inside:
        if depth or token[0] not in (",", "]", "}"):
            own.append(token)
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        elif own:
            key, value = (json.loads(own[0][0]), own[2]) if opening[0] == "{" else (number, own[0])
            comma = token.start() if token[0] == "," else None
            yield key, _Item(own[0].start(), value.start(), own[-1].end(), comma)
            own, number = [], number + 1
