"""Finds and reads `afterlog.toml`, and explains mistakes in it."""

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


def find_upwards(name: str, start: Path) -> Path | None:
    """Return the closest file or folder with this name in `start` or above it, or None."""
    paths = (folder / name for folder in (start, *start.parents))
    return next(filter(_is_trusted, paths), None)


def _is_trusted(path: Path) -> bool:
    """Return whether the path exists, and is not another user's in a shared folder.

    In a folder that is open to all, such as /tmp, a stranger could plant a store to read.
    """
    try:
        owner, folder = path.lstat().st_uid, path.parent.stat()
        planted = folder.st_mode & stat.S_ISVTX and owner not in (os.geteuid(), folder.st_uid)
        return not planted and path.exists()
    except (OSError, ValueError):
        return False


def read_section(path: Path, name: str, schema: type[T]) -> T | None:
    """Return one top-level key of the file as a `schema`, or None if the file lacks it.

    Raises:
        ConfigError: The file cannot be read, or the section does not fit the schema.
    """
    table = _read(path)
    if name not in table:
        return None
    try:
        return msgspec.convert(table[name], schema)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {explain_error(error, name, schema)}") from None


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


def explain_error(error: msgspec.ValidationError, section: str, schema: type) -> str:
    """Reword a validation error in TOML's terms, with the key's path and a suggested fix."""
    problem, _, where = str(error).partition(" - at `$")
    key = section + where.rstrip("`").replace("[...]", ".*")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        known = _allowed_names(msgspec.json.schema(schema), "properties")
        return f"unknown key `{key}.{unknown[1]}`. {_suggest(unknown[1], known)}"
    if invalid_value := re.fullmatch(r"Invalid enum value '(.*)'", problem):
        known = _allowed_names(msgspec.json.schema(schema), "enum", re.findall(r"\w+", key))
        return f"`{key}` cannot be `{invalid_value[1]}`. {_suggest(invalid_value[1], known)}"
    if key == section and problem == "Expected `array`, got `object`":
        return f"`[{key}]` is a list of tables. Write `[[{key}]]`, with two brackets."
    problem = problem.replace(" | null", "").replace("`object`", "`table`")
    return f"`{key}`: {problem}. Change it there."


def _allowed_names(schema: object, keyword: str, under: Collection[str] | None = None) -> set[str]:
    """Collect the keys or values that a JSON Schema lists under `keyword`.

    If `under` is given, look only inside the properties with those names.
    """
    parts = schema.items() if isinstance(schema, dict) else ()
    inner = [("", item) for item in schema] if isinstance(schema, list) else parts
    names: set[str] = set()
    for name, part in inner:
        if name == keyword and under is None:
            names.update(map(str, part))
        names |= _allowed_names(part, keyword, None if under and name in under else under)
    return names


def _suggest(key: str, known: Collection[str]) -> str:
    if matches := difflib.get_close_matches(key.lower(), known, n=1):
        return f"Did you mean `{matches[0]}`?"
    return f"Remove it, or use one of: {', '.join(sorted(known))}."
