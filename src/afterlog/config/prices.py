"""Rates for tokens, and the user's own rates under `[prices]`."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Rates(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, cache_hash=True):
    """US dollars for a million tokens of each kind, and for each call. None means unknown."""

    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    call: Dollars | None = None


def own_rates(table: Mapping[str, Rates], model: str, provider: str | None) -> Rates | None:
    """Look up the user's rates for a model, ignoring case. Return None if there are none.

    `provider/model` is tried first, then `model`, then the longest glob that matches either.
    """
    entries = {key.strip().lower(): rates for key, rates in table.items()}
    names = [name.lower() for name in ([f"{provider}/{model}"] if provider else []) + [model]]
    exact = [name for name in names if name in entries]
    globs = [key for key in entries if any(fnmatchcase(name, key) for name in names)]
    best = exact or sorted(globs, key=len, reverse=True)
    return entries[best[0]] if best else None
