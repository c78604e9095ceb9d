"""`[causes]` and `[rules]` in `afterlog.toml`."""

import re

from afterlog.config.files import ConfigError, read_section
from afterlog.config.settings import Settings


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
