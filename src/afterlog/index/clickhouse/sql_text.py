"""Taking apart a query that the engine has formatted."""

import re
from collections.abc import Iterator

from afterlog.model.errors import UsageError

_TOKEN = re.compile(r"""'[^'\\]*(?:\\.[^'\\]*)*'|`[^`\\]*(?:\\.[^`\\]*)*`|\w+|.""", re.DOTALL)
_CLAUSES, _FRAMES = ("PARTITION", "ORDER"), ("ROWS", "RANGE", "GROUPS")
_PLAIN_FRAME = re.compile(r"(?: (?:BETWEEN|AND|UNBOUNDED|PRECEDING|FOLLOWING|CURRENT ROW|[\d.]+))*")


def split(text: str) -> list[str]:
    """Split text into words, strings and signs. All that is in parentheses is one part."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth:
            parts.append(text[start : token.end()])
            start = token.end()
    return parts


def windows_as_queries(text: str) -> Iterator[str]:
    """For each window at any depth, yield a query with the same expressions.

    Raises UsageError if a window's frame holds anything but numbers.
    """
    for group in (part for part in split(text) if part.startswith("(")):
        parts = split(group[1:-1])
        starts = [at for at, part in enumerate(parts[:3]) if part in _CLAUSES + _FRAMES]
        if starts:  # the name of another window may come first
            frame = next((at for at, part in enumerate(parts) if part in _FRAMES), len(parts))
            if not _PLAIN_FRAME.fullmatch("".join(parts[frame + 1 :])):
                raise UsageError("A window's frame can hold only numbers.")
            clauses = [
                "GROUP" if part == "PARTITION" else part for part in parts[starts[0] : frame]
            ]
            yield f"SELECT 1 {''.join(clauses)}"
        yield from windows_as_queries(group[1:-1])
