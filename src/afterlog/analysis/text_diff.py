"""Compares two texts line by line, and word by word."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Literal

from msgspec import Struct

from afterlog.analysis.alignment import Keys, Pair, align

Op = Literal[" ", "-", "+"]

_WORD = re.compile(r"\d+(?:\.\d+)+|\w+|\s+|.")
_MAX_BLOCK = 20_000
"""The most characters of consecutive changed lines that are compared word by word."""

_CONTEXT = 40
_MAX_CHANGE = 160
_MAX_EXCERPT = 300


class Words(Struct, frozen=True, gc=False):
    """A piece of text that both sides have (` `), or only the first (`-`), or the second (`+`)."""

    op: Op
    text: str


class DiffLine(Struct, gc=False):
    """A line, with its number on each side that has it.

    If a changed line replaces or is replaced by a similar one, `words` splits it into the pieces
    that the two share and those that they do not.
    """

    op: Op
    text: str
    a: int | None
    b: int | None
    words: list[Words] | None = None


def changed_words(a: str, b: str) -> list[Words]:
    """Compare two texts word by word.

    Returns:
        Pieces in order. Without the `+` pieces they spell `a`, and without the `-` pieces `b`.
    """
    blocks: list[tuple[str, str]] = []
    for old, new in _blocks(a.splitlines(keepends=True), b.splitlines(keepends=True)):
        blocks += [(old, new)] if old == new else _word_blocks(old, new)
    pieces = []
    for is_same, group in groupby(blocks, lambda block: block[0] == block[1]):
        old, new = map("".join, zip(*group, strict=True))
        pieces += [Words(" ", old)] if is_same else [Words("-", old), Words("+", new)]
    return [piece for piece in pieces if piece.text]


def shorten_unchanged(words: list[Words]) -> list[Words]:
    """Keep of each long unchanged piece only what is next to a change, with `…` for the rest."""
    shortened = []
    for index, piece in enumerate(words):
        head, tail = _CONTEXT if index else 0, _CONTEXT if index < len(words) - 1 else 0
        shortened.append(_cut(piece, head, tail) if piece.op == " " else piece)
    return shortened


def excerpt(words: list[Words]) -> list[Words]:
    """Return a few lines' worth of a comparison, from its first change on."""
    kept: list[Words] = []
    length = 0
    for piece in shorten_unchanged(words):
        if length > _MAX_EXCERPT and piece.op == " ":
            return [*kept, Words(" ", "…")]
        kept.append(_cut(piece, _MAX_CHANGE, 0) if piece.op != " " else piece)
        length += len(kept[-1].text)
    return kept


def _cut(piece: Words, head: int, tail: int) -> Words:
    text = piece.text
    if len(text) <= head + tail + 2 * _CONTEXT:
        return piece
    return Words(piece.op, f"{text[:head]}…{text[len(text) - tail :]}")


def changed_lines(a: str, b: str, key: Callable[[str], str] = str) -> list[DiffLine]:
    """Return all the lines of two texts. Lines count as equal if their `key` is."""
    old, new = a.splitlines(), b.splitlines()
    lines: list[DiffLine] = []
    for is_same, pairs in _runs_of_pairs(list(map(key, old)), list(map(key, new))):
        if is_same:
            both = ((i, j) for i, j in pairs if i is not None and j is not None)
            lines += [DiffLine(" ", old[i], i + 1, j + 1) for i, j in both]
            continue
        removed = [DiffLine("-", old[i], i + 1, None) for i, _ in pairs if i is not None]
        added = [DiffLine("+", new[j], None, j + 1) for _, j in pairs if j is not None]
        for before, after in zip(removed, added, strict=False):
            words = changed_words(before.text, after.text)
            if any(piece.op == " " and piece.text.strip() for piece in words):
                before.words, after.words = _one_side(words, "-"), _one_side(words, "+")
        lines += removed + added
    return lines


def _one_side(words: list[Words], op: Op) -> list[Words]:
    """Return the pieces that spell the first text, if `op` is `-`, or else the second."""
    return [piece for piece in words if piece.op in (" ", op)]


def _word_blocks(a: str, b: str) -> list[tuple[str, str]]:
    """Split two different texts into pairs of stretches, which are either equal or changed."""
    old, new = _WORD.findall(a), _WORD.findall(b)
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    middle = [(a[len(head) : len(a) - len(tail)], b[len(head) : len(b) - len(tail)])]
    if max(map(len, middle[0])) <= _MAX_BLOCK:
        blocks = list(_blocks(old[start : len(old) - end], new[start : len(new) - end]))
        middle = _join_scraps(blocks)
    return [(head, head), *middle, (tail, tail)]


def _join_scraps(blocks: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Join changes that only a space or a scrap of text separates, as they read better as one."""
    joined = []
    for is_kept, group in groupby(blocks, lambda pair: pair[0] == pair[1] and len(pair[0]) > 3):
        old, new = map("".join, zip(*group, strict=True))
        joined.append((old, old if is_kept else new))
    return joined


def _common_length(a: list[str], b: list[str]) -> int:
    differing = (index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _blocks(a: list[str], b: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the text of each side, for each stretch of equal parts and each of changed parts."""
    for _, pairs in _runs_of_pairs(a, b):
        old = "".join([a[i] for i, _ in pairs if i is not None])
        yield old, "".join([b[j] for _, j in pairs if j is not None])


def _runs_of_pairs(a: Keys, b: Keys) -> Iterator[tuple[bool, list[Pair]]]:
    """Align two sequences, and yield each stretch of pairs with whether they have both sides."""
    for is_same, pairs in groupby(align([(a, b)]), lambda pair: None not in pair):
        yield is_same, list(pairs)
