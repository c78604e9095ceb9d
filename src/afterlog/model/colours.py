"""The codes by which programs colour a terminal's text. A search reads past them."""

import re


def _pattern(escape: str, link_end: str) -> str:
    """Colours and other control sequences, `tput sgr0`'s character set, and hyperlinks."""
    return rf"{escape}(?:\[[0-9;:?]*[A-Za-z]|\([Bb]|\]8;[ !#-\[\]-~]*(?:{link_end}))"


IN_JSON = _pattern(r"\\u001[bB]", r"\\u0007|\\u001[bB]\\\\")
"""The codes as a JSON string spells them. RE2 reads this pattern as `re` does."""

_IN_TEXT = re.compile(_pattern("\x1b", "\x07|\x1b\\\\"))


def without_colours(text: str) -> str:
    return _IN_TEXT.sub("", text) if "\x1b" in text else text
