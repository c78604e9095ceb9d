"""The text that a search looks for, ignoring case, accents, line breaks and colour codes."""

import re
import unicodedata

from afterlog.model.colours import without_colours
from afterlog.model.errors import UsageError

MAX_LENGTH = 10_000

# Accents, Hebrew and Arabic vowel points, soft hyphens and emoji selectors. Other marks change
# which letter is meant.
_MARKS = re.compile("[\xad\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652\ufe0e\ufe0f]")
_LOOKALIKES = str.maketrans("ıøłđ‘’“”", "iold''\"\"")
_NOT_ASCII = re.compile("[^\x00-\x7f][^\x00-\x7f]*")
# Folding takes kana and Hangul syllables apart, and a match must not end inside one.
_WHOLE_SYLLABLE = "(?![\u3099\u309a\u1160-\u11ff])"
_EXCERPT_CONTEXT = 80
_FIRST_CHUNK = 1024


class _FoldTable(dict[int, str]):
    """A table for `str.translate` that computes each character's folded form on first use."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        self[code] = _MARKS.sub("", parts).translate(_LOOKALIKES)
        return self[code]


_FOLD_TABLE = _FoldTable()


def fold(text: str) -> str:
    """Remove the differences that a search ignores: case, accents, width and curly quotes.

    Each character is folded by itself, so a part of a text folds as it does within the whole.
    """
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda run: run[0].translate(_FOLD_TABLE), text)
    return text.lower()


class Phrase:
    """A search text, as folded `words` with any white space between them.

    Raises UsageError if the text is empty or too long.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise UsageError(
                f"The text to find is over {MAX_LENGTH:,} characters. Give a part of it."
            )
        # A lone surrogate is stored as its escape.
        self.words = fold(text.encode(errors="backslashreplace").decode()).split()
        if not self.words:
            raise UsageError("Give some text to find, as in: afterlog search 'rate limit'")
        self._search = re.compile(r"\s+".join(map(re.escape, self.words)) + _WHOLE_SYLLABLE).search

    def excerpt(self, text: str) -> tuple[str, str, str] | None:
        """Return the text before the first match, the match and the text after, on one line."""
        plain = without_colours(text)
        return self._excerpt(plain) or (None if plain is text else self._excerpt(text))

    def _excerpt(self, text: str) -> tuple[str, str, str] | None:
        if not (match := self._first_match(text)):
            return None
        start, end = match.span()
        if not text.isascii():
            start, end = _original_index(text, start), _original_index(text, end - 1) + 1
            while end < len(text) and not fold(text[end]):
                end += 1
        before = text[max(0, start - _EXCERPT_CONTEXT) : start]
        if start > _EXCERPT_CONTEXT:
            before = f"…{before}"
        after = text[end : end + _EXCERPT_CONTEXT]
        if end + _EXCERPT_CONTEXT < len(text):
            after = f"{after}…"
        return _one_line(before).lstrip(), _one_line(text[start:end]), _one_line(after).rstrip()

    def _first_match(self, text: str) -> re.Match[str] | None:
        """Search ever longer starts of the text: folding is slow, and a match is often early."""
        size = _FIRST_CHUNK
        while size * 4 < len(text):
            match = self._search(head := fold(text[:size]))
            if match and match.end() < len(head):
                return match
            size *= 8
        return self._search(fold(text))


def _original_index(text: str, index: int) -> int:
    """Return the index in `text` of the character that folds to `fold(text)[index]`."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = min((low + high) // 2, low + max(index, _FIRST_CHUNK))
        if (length := len(fold(text[low:middle]))) <= index:
            low, index = middle, index - length
        else:
            high = middle
    return low


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)
