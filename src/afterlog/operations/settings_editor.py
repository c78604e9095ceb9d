"""Saving commands and rules to `afterlog.toml`, leaving the rest as its owner wrote it."""

import fcntl
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from msgspec import json, to_builtins
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from afterlog.analysis.checks.rules import Rule, parse_rule
from afterlog.config.files import FILE_NAME, ConfigError, nearest, read_section
from afterlog.config.sections import Command
from afterlog.config.settings import project_root

_BOM = "\ufeff"


def project_file(cwd: Path) -> Path:
    """The file that settings come from. A new one nearer than it would hide its masks."""
    return nearest(FILE_NAME, cwd) or project_root(cwd) / FILE_NAME


def save_command(path: Path, name: str, command: Command) -> bool:
    """Returns whether it replaced one of the same name."""
    values = to_builtins(command)

    def change(document: Any) -> bool:
        if replaced := name in document.get("commands", ()):
            _refill(document["commands"][name], values)
        elif "commands" in document:
            document["commands"][name] = values
        else:
            document["commands"] = {name: values}
        return replaced

    return _edit(path, "commands", dict[str, Command], change)


def save_check(path: Path, name: str, keys: Mapping[str, Any]) -> bool:
    """Returns whether it replaced a rule of the same name. Raises UsageError for a bad rule."""
    rule = json.decode(json.encode(parse_rule({**keys, "name": name})))
    values = {key: _inline(value) for key, value in rule.items() if value is not None}

    def change(document: Any) -> bool:
        if named := [table for table in document.get("check", ()) if table.get("name") == name]:
            _refill(named[-1], values)
        elif "check" in document:
            document["check"].append(values)
        else:
            document["check"] = [values]
        if not named and isinstance(added := document["check"][-1], Table):
            added.trivia.indent = "\n"
        return bool(named)

    return _edit(path, "check", list[Rule], change)


def _refill(table: Any, values: Mapping[str, Any]) -> None:
    """Key by key, so that the comments beside the keys stay."""
    for key in set(table) - set(values):
        del table[key]
    for key, value in values.items():
        if table.get(key) != value:
            table[key] = value


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table


def _edit(path: Path, section: str, shape: type, change: Callable[[Any], bool]) -> bool:
    """The change is also made to the file's plain values, which the new text must read as."""
    path = path.resolve()
    with _turn(path.parent):
        old = ""
        if path.exists():
            read_section(path, section, shape)
            if not os.access(path, os.W_OK):
                raise ConfigError(f"{path} is read-only, so nothing was saved.")
            old = path.read_bytes().decode()
        text = old.removeprefix(_BOM)
        if re.search("\r(?!\n)", text):
            raise ConfigError(f"{path} has lines that end in CR alone. Save it with LF or CRLF.")
        replaced = change(meant := tomllib.loads(text))
        with suppress(TOMLKitError, tomllib.TOMLDecodeError):
            change(document := tomlkit.parse(text))
            new = document.as_string()
            if old.count("\r\n") == old.count("\n") > 0:
                new = re.sub(r"(?<!\r)\n", "\r\n", new)
            if tomllib.loads(new) == meant:
                _replace(path, _BOM * old.startswith(_BOM) + new)
                return replaced
    raise ConfigError(f"Saving would change what else {path} says. Add this to it by hand.")


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """The lock is on the folder, since the file is replaced and a lock file would be litter."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace(path: Path, text: str) -> None:
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(temporary, "xb") as file:
            if path.exists():
                shutil.copymode(path, temporary)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
