"""What a search looks for: any part of a text, whatever its case, accents, lines and colours."""

import re
import unicodedata

from afterlog.model.colours import without_colours
from afterlog.model.errors import UsageError

LONGEST = 10_000

# Accents, Hebrew and Arabic vowel points, soft hyphens and emoji selectors. Other marks change
# which letter is meant.
_MARKS = re.compile("[\xad\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652\ufe0e\ufe0f]")
_PLAIN = str.maketrans("ıøłđ‘’“”", "iold''\"\"")
_NOT_ASCII = re.compile("[^\x00-\x7f][^\x00-\x7f]*")
# Folding takes kana and Hangul syllables apart, and a match must not end inside one.
_WHOLE_SYLLABLE = "(?![\u3099\u309a\u1160-\u11ff])"
_CONTEXT = 80
_FIRST_LOOK = 1024


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        self[code] = _MARKS.sub("", parts).translate(_PLAIN)
        return self[code]


_FOLDS = _Folds()


def fold(text: str) -> str:
    """Each character folds by itself, so a part of a text folds as it does within the whole."""
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda run: run[0].translate(_FOLDS), text)
    return text.lower()


class Phrase:
    """`words` are folded, and any run of white space may stand between them."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            raise UsageError(f"The text to find is over {LONGEST:,} characters. Give a part of it.")
        # A lone surrogate is stored as its escape.
        self.words = fold(text.encode(errors="backslashreplace").decode()).split()
        if not self.words:
            raise UsageError("Give some text to find, as in: afterlog search 'rate limit'")
        self._search = re.compile(r"\s+".join(map(re.escape, self.words)) + _WHOLE_SYLLABLE).search

    def excerpt(self, text: str) -> tuple[str, str, str] | None:
        """The first match, on one line: some of what comes before, itself, and what follows."""
        shown = without_colours(text)
        return self._excerpt(shown) or (None if shown is text else self._excerpt(text))

    def _excerpt(self, text: str) -> tuple[str, str, str] | None:
        if not (found := self._first(text)):
            return None
        start, end = found.span()
        if not text.isascii():
            start, end = _unfolded(text, start), _unfolded(text, end - 1) + 1
            while end < len(text) and not fold(text[end]):
                end += 1
        before = ("…" if start > _CONTEXT else "") + text[max(0, start - _CONTEXT) : start]
        after = text[end : end + _CONTEXT] + ("…" if end + _CONTEXT < len(text) else "")
        return _flat(before).lstrip(), _flat(text[start:end]), _flat(after).rstrip()

    def _first(self, text: str) -> re.Match[str] | None:
        """Folding is slow, and in a long text a match is often near the start."""
        size = _FIRST_LOOK
        while size * 4 < len(text):
            found = self._search(head := fold(text[:size]))
            if found and found.end() < len(head):
                return found
            size *= 8
        return self._search(fold(text))


def _unfolded(text: str, place: int) -> int:
    """Which character of the text gives this one of its folded form."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = min((low + high) // 2, low + max(place, _FIRST_LOOK))
        if (length := len(fold(text[low:middle]))) <= place:
            low, place = middle, place - length
        else:
            high = middle
    return low


def _flat(text: str) -> str:
    return re.sub(r"\s+", " ", text)
