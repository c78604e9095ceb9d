"""The small sections of `afterlog.toml`: `[prices]`, `[commands]`, `[causes]` and `[rules]`."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

from afterlog.config.files import ConfigError, read_section
from afterlog.config.settings import Settings
from afterlog.model.billing import split_seller

Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class Rates(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, cache_hash=True):
    """US dollars for a million tokens of each kind, for each call and for each web search.

    None means unknown.
    """

    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    call: Dollars | None = None
    web_search: Dollars | None = None


def own_rates(table: Mapping[str, Rates], model: str, seller: str | None) -> Rates | None:
    """Look up the user's rates for a model, ignoring case. Return None if there are none.

    `provider/model` is tried first, then `model`, then the longest glob that matches either. A
    server counts as a provider, by its host name or its domain: `api.groq.com` or `groq`.
    """
    entries = {key.strip().lower(): rates for key, rates in table.items()}
    provider, server = split_seller(seller)
    sellers = filter(None, (server, *(server or "").split(".")[-2:-1], provider))
    names = [name.lower() for name in (*(f"{name}/{model}" for name in sellers), model)]
    exact = [name for name in names if name in entries]
    globs = [key for key in entries if any(fnmatchcase(name, key) for name in names)]
    best = exact or sorted(globs, key=len, reverse=True)
    return entries[best[0]] if best else None


Line = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$", max_length=30_000)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]

TIMEOUT = 50.0
"""Below the minute after which some agents stop waiting for a tool."""


class Command(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A saved command: a line for `sh` to `run`, its `intent`, and a `timeout` in seconds."""

    run: Line
    intent: str
    timeout: Seconds = TIMEOUT


def commands(settings: Settings) -> dict[str, Command]:
    """Return the user's and the project's saved commands by name. Raises ConfigError."""
    return settings.table("commands", Command)


def user_causes(settings: Settings) -> dict[str, list[str]]:
    """Return each cause's regular expressions in the order to try them, the project's first.

    Raises:
        ConfigError: A pattern is not valid, or matches empty text.
    """
    causes: dict[str, list[str]] = {}
    for path in reversed(settings.files):
        section = read_section(path, "causes", dict[str, str | list[str]]) or {}
        for name, value in section.items():
            patterns = [value] if isinstance(value, str) else value
            for pattern in patterns:
                if problem := _pattern_problem(pattern):
                    raise ConfigError(f"{path}: `causes.{name}`: {pattern!r} {problem}")
            causes.setdefault(name, patterns)
    return causes


def declared_rules(settings: Settings) -> dict[str, str]:
    """Return the description of each rule that the project's checks can fire, by its id."""
    return settings.table("rules", str)


def _pattern_problem(pattern: str) -> str | None:
    try:
        matches_all = re.search(pattern, "")
    except (re.error, RecursionError, OverflowError) as error:
        return f"is not a regular expression: {error}. Put \\ before a sign that means itself."
    return "matches empty text. Give some words of the message." if matches_all else None
