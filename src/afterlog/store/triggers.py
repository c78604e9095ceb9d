"""Moved to `keywords.py`."""

from collections.abc import Callable, Sequence

from afterlog.store.keywords import Keywords


def finder(words: Sequence[bytes]) -> Callable[..., list[tuple[int, int, int]]]:
    find = Keywords(words).find
    return lambda text, *_: sorted(
        ((index, end - len(words[index]), end) for end, index in find(text)), key=lambda hit: hit[1]
    )


skimmer = finder
