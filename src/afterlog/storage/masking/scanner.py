"""Finding the secrets in a text: one scan for every rule's keywords, then the rules at each hit."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import accumulate, product

from afterlog.storage.keywords import Hit, Keywords
from afterlog.storage.masking import named, names, private_keys
from afterlog.storage.masking.places import PLACES
from afterlog.storage.masking.provider_keys import PROVIDER_KEYS
from afterlog.storage.masking.rule import Match, regex
from afterlog.storage.masking.values import Looks

RULES = (*PROVIDER_KEYS, *PLACES)

Matcher = Callable[[str, int, int], Match | None]
"""Given a text and where a keyword starts and ends in it, returns the secret there, if any."""

_ESCAPES = (b"\x1b", b"\\u001b", b"\\x1b", b"\\033")
_COLOUR_CODE = r"(?:\x1b|\\+(?:u001b|x1b|033))(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)"
_NOT_AS_JSON = frozenset(' "\\')
_SCANNED = 12
"""How many bytes of a keyword the scan looks for. With more, it takes far longer to set up."""
_WINDOW = 1024 * 1024
"""A text is scanned in parts, so that the list of hits stays small."""
_OVERLAP = 256
_SHORT = 4096
"""A longer text so often has a keyword that a first scan of it would be wasted."""


class Scanner:
    """The built-in rules. `secret_names` are more names to mask, and `kept_names` names to leave.

    `also` are more words that make `may_match` true.
    """

    def __init__(
        self, secret_names: frozenset[str], kept_names: frozenset[str], also: tuple[bytes, ...] = ()
    ) -> None:
        self._secret_names, self._kept_names = secret_names, kept_names
        by_name = partial(named.match, needs_of=self.needs_of)
        own = {case(name) for name in secret_names for case in (str.lower, str.upper, str.title)}
        table: list[tuple[str, bool, Matcher]] = [
            *((word, False, private_keys.match) for word in private_keys.KEYWORDS),
            *((w, rule.any_case, rule.match) for rule in RULES for w in rule.keywords.split("|")),
            *((word, True, by_name) for word in (*names.KEYWORDS, *own) if word),
        ]
        self._matchers: dict[bytes, list[tuple[str, bool, Matcher]]] = {}
        for word, any_case, matcher in table:
            spelling = word.encode().decode("latin-1")
            rules = self._matchers.setdefault(word.encode()[:_SCANNED], [])
            rules.append((spelling.lower() if any_case else spelling, any_case, matcher))
        odd = [
            (word.encode(), case) for word, case, _ in table if not _NOT_AS_JSON.isdisjoint(word)
        ]
        in_json = [(form[:_SCANNED], case) for word, case in odd for form in _in_json(word)]
        any_cases = {word.encode()[:_SCANNED] for word, any_case, _ in table if any_case}
        any_cases |= {form for form, any_case in in_json if any_case}
        self._words = [*dict.fromkeys([*self._matchers, *_ESCAPES, *also, *dict(in_json)])]
        self._keywords = Keywords(self._words, any_cases)
        whole_names = {word.encode() for word in names.KEYWORDS if len(word) < _SCANNED}
        whole_names -= {word.encode()[:_SCANNED].lower() for word in own}
        self._name_indexes = {
            index
            for index, word in enumerate(self._words)
            if word in whole_names and len(self._matchers[word]) == 1
        }

    def may_match(self, data: bytes) -> bool:
        """Whether a rule might match in a text, or in any value of a line of JSON."""
        hits = self._keywords.find(data)
        return bool(hits) and any(self._useful(data, hits))

    def _useful(self, data: bytes, hits: list[Hit]) -> Iterator[Hit]:
        """Leave out a name's keyword where it only starts a longer word: "passed", "author"."""
        for end, index in hits:
            if index not in self._name_indexes or not _is_inside_word(data[end - 1 : end + 1]):
                yield end, index

    def needs_of(self, name: str) -> Looks | None:
        """How much a value must look like a secret to be masked under this name. None if never."""
        if name.lower() in self._secret_names:
            return Looks.WORDS
        return None if name.lower() in self._kept_names else names.needs_of(name)

    def find(self, data: bytes, more: Callable[[bytes], list[Match]] | None = None) -> list[Match]:
        """Return the matches of the rules, and those of `more`, looking through colour codes."""
        if len(data) < _SHORT and not self.may_match(data):
            return more(data) if more else []
        original = None
        if b"\x1b" in data or (b"\\" in data and any(escape in data for escape in _ESCAPES)):
            data, original = without_colours(data)
        found = [*self._matches(data), *(more(data) if more else ())]
        if original:
            return [m._replace(start=original(m.start), end=original(m.end - 1) + 1) for m in found]
        return found

    def find_across(self, items: list[bytes]) -> list[list[Match]]:
        """Return each item's matches, if the items are the lines of a file or a command's words."""
        found: list[list[Match]] = [[] for _ in items]
        readings = [(b"\n", items)]
        if any(item.startswith(b"-") for item in items):
            readings.append((b" ", list(map(_shell_word, items, [b"", *items]))))
        for gap, parts in readings:
            starts = [0, *accumulate(len(part) + 1 for part in parts)]
            for match in self.find(gap.join(parts)):
                first, last = (bisect_right(starts, at) - 1 for at in (match.start, match.end - 1))
                for index in range(first, last + 1):
                    offset = starts[index] + (len(parts[index]) > len(items[index]))  # a quote
                    start = max(match.start - offset, 0)
                    end = min(match.end - offset, len(items[index]))
                    if start < end and (gap == b"\n" or end == len(items[index])):
                        found[index].append(match._replace(start=start, end=end))
        return found

    def _matches(self, data: bytes) -> Iterator[Match]:
        text = data.decode("latin-1")  # one character a byte keeps the offsets
        reached = 0
        for base in range(0, len(data), _WINDOW):
            window = data[base : base + _WINDOW + _OVERLAP]
            for end, index in sorted(self._useful(window, self._keywords.find(window))):
                word = self._words[index]
                start = base + end - len(word)
                # A keyword deep inside a secret that is already found is a part of that secret.
                if start + _OVERLAP <= reached:
                    continue
                for keyword, any_case, matcher in self._matchers.get(word, ()):
                    found = text[start : start + len(keyword)]
                    if keyword == (found.lower() if any_case else found) and (
                        match := matcher(text, start, start + len(keyword))
                    ):
                        reached = max(reached, match.end)
                        yield match


scanner_for = lru_cache(maxsize=16)(Scanner)


def _is_inside_word(pair: bytes) -> bool:
    return len(pair) == 2 and pair.isalpha() and pair.islower()


def _shell_word(word: bytes, previous: bytes) -> bytes:
    """Quote an argument, or the value of `NAME=value`, if it needs it. No byte is escaped."""
    text = word.decode("latin-1")
    if regex(r"[\w@%+=:,./-]+").fullmatch(text):
        return word
    is_script = regex(r"-\w*c").fullmatch(previous.decode("latin-1"))
    name = None if is_script else regex(r"[\w.-]+=").match(text)
    at = name.end() if name else 0
    return word[:at] + b"'" + word[at:].replace(b"'", b"_").replace(b"\n", b" ") + b"'"


def _in_json(keyword: bytes) -> Iterator[bytes]:
    """How a keyword can appear in JSON. Each of its spaces may be the gap between list items."""
    first, *others = keyword.replace(b"\\", b"\\\\").replace(b'"', b'\\"').split(b" ")
    for gaps in product((b" ", b'","'), repeat=len(others)):
        yield first + b"".join(gap + part for gap, part in zip(gaps, others, strict=True))


def without_colours(data: bytes) -> tuple[bytes, Callable[[int], int]]:
    """Return the text with no colour codes, and a function from its offsets to the original's."""
    parts = regex(f"({_COLOUR_CODE})").split(data.decode("latin-1"))
    pieces, codes = parts[::2], parts[1::2]
    ends = list(accumulate(map(len, pieces)))
    removed = [0, *accumulate(map(len, codes))]
    return "".join(pieces).encode("latin-1"), lambda at: at + removed[bisect_right(ends, at)]
