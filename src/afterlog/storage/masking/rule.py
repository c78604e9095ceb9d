"""A masking rule that starts at a fixed word, and the regular expressions of all the rules."""

import re
from functools import cache
from typing import NamedTuple

from afterlog.storage.masking.values import Looks, could_be_secret

LOOK_BACK = 200
"""How many characters before a keyword a rule can see."""


class Match(NamedTuple):
    """Where a secret is in a text, and the name for its marker.

    `remember` is set if nothing in the secret itself shows what it is, so that a later mention can
    only be found by its value.
    """

    start: int
    end: int
    name: str
    remember: bool = False


class Rule(NamedTuple):
    """Matches one of `keywords`, with `after` right after it and `before` right before it.

    The keywords are separated by `|`, and are plain text. The first scan looks for them alone, so
    it cannot skip a match. If `before` or `after` has a group, the last that matched is the secret.
    If neither has, the whole match is. With `looks`, the secret must look at least so much like
    one, and must not be a placeholder.
    """

    name: str
    keywords: str
    after: str
    before: str = ""
    any_case: bool = False
    looks: Looks | None = None
    masks: tuple[str, ...] | str = ()
    keeps: tuple[str, ...] | str = ()

    def match(self, text: str, start: int, end: int) -> Match | None:
        """Return the secret that belongs to the keyword at `text[start:end]`, if there is one."""
        if not (after := regex(self.after, self.any_case).match(text, end)):
            return None
        if not (before := match_before(self.before, text, start, self.any_case)):
            return None
        grouped = after if after.lastindex else before
        if grouped.lastindex:
            start, end = grouped.span(grouped.lastindex)
        else:
            start, end = before.start(), after.end()
        if self.looks is not None and (
            end - start < 3 or not could_be_secret(text[start:end], self.looks)
        ):
            return None
        return Match(start, end, self.name, remember=self.looks is not None)


@cache
def regex(pattern: str, any_case: bool = False) -> re.Pattern[str]:
    """Compile a pattern at its first use. A hook is a process of its own, and needs few of them."""
    return re.compile(pattern, re.ASCII | (re.IGNORECASE if any_case else 0))


def match_before(pattern: str, text: str, end: int, any_case: bool = False) -> re.Match[str] | None:
    """Match a pattern that ends exactly at `end`."""
    start = max(0, end - LOOK_BACK) if pattern else end
    return regex(rf"(?:{pattern})\Z", any_case).search(text, start, end)
