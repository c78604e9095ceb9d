"""Finding and reading `afterlog.toml`."""

import difflib
import os
import re
import stat
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from afterlog.model.errors import UsageError

FILE_NAME = "afterlog.toml"
SECTIONS = ("mask", "events", "causes", "rules", "prices", "symptoms", "check", "commands")

T = TypeVar("T")


class ConfigError(UsageError):
    """A mistake in `afterlog.toml` or in an `AFTERLOG_` variable."""


def nearest(name: str, start: Path) -> Path | None:
    """The closest file or folder with this name, in `start` or above it."""
    paths = (folder / name for folder in (start, *start.parents))
    return next(filter(_is_ours, paths), None)


def _is_ours(path: Path) -> bool:
    """In a folder that is open to all, such as /tmp, a stranger could plant a store to read."""
    try:
        owner, folder = path.lstat().st_uid, path.parent.stat()
        planted = folder.st_mode & stat.S_ISVTX and owner not in (os.geteuid(), folder.st_uid)
        return not planted and path.exists()
    except (OSError, ValueError):
        return False


def read_section(path: Path, name: str, shape: type[T]) -> T | None:
    """One top-level key of the file as a typed value, or None if the file lacks it."""
    table = _read(path)
    if name not in table:
        return None
    try:
        return msgspec.convert(table[name], shape)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {explain(error, name, shape)}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8").removeprefix("\ufeff"))
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} cannot be read: {error}") from None
    for key in table:
        if key not in SECTIONS:
            raise ConfigError(f"{path}: unknown key `{key}`. {_suggest(key, SECTIONS)}")
    return table


def explain(error: msgspec.ValidationError, section: str, shape: type) -> str:
    problem, _, where = str(error).partition(" - at `$")
    key = section + where.rstrip("`").replace("[...]", ".*")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        known = _words(msgspec.json.schema(shape), "properties")
        return f"unknown key `{key}.{unknown[1]}`. {_suggest(unknown[1], known)}"
    if wrong := re.fullmatch(r"Invalid enum value '(.*)'", problem):
        known = _words(msgspec.json.schema(shape), "enum", re.findall(r"\w+", key))
        return f"`{key}` cannot be `{wrong[1]}`. {_suggest(wrong[1], known)}"
    if key == section and problem == "Expected `array`, got `object`":
        return f"`[{key}]` is a list of tables. Write `[[{key}]]`, with two brackets."
    problem = problem.replace(" | null", "").replace("`object`", "`table`")
    return f"`{key}`: {problem}. Change it there."


def _words(schema: object, keyword: str, under: Collection[str] | None = None) -> set[str]:
    """All the keys or values that a JSON Schema allows, anywhere or under some property names."""
    parts = schema.items() if isinstance(schema, dict) else ()
    inner = [("", item) for item in schema] if isinstance(schema, list) else parts
    found: set[str] = set()
    for name, part in inner:
        if name == keyword and under is None:
            found.update(map(str, part))
        found |= _words(part, keyword, None if under and name in under else under)
    return found


def _suggest(key: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(key.lower(), known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Remove it, or use one of: {', '.join(sorted(known))}."
