"""Saves commands and rules to `afterlog.toml`, and leaves the rest as its owner wrote it."""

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
from afterlog.config.files import FILE_NAME, ConfigError, read_section
from afterlog.config.projects import checkout_root, find_in_project, main_folder
from afterlog.config.sections import Command

_BOM = "\ufeff"


def project_file(cwd: Path) -> Path:
    """Return the file to save to: the nearest existing one, or a new one at the project's root.

    A new file nearer than an existing one would hide that one's masks.
    """
    main = Path(main_folder(str(cwd)))
    return find_in_project(FILE_NAME, cwd, main) or checkout_root(cwd) / FILE_NAME


def save_command(path: Path, name: str, command: Command) -> bool:
    """Save a command under `[commands]`. Return whether it replaced one of the same name."""
    values = to_builtins(command)

    def change(document: Any) -> bool:
        if replaced := name in document.get("commands", ()):
            _update_table(document["commands"][name], values)
        elif "commands" in document:
            document["commands"][name] = values
        else:
            document["commands"] = {name: values}
        return replaced

    return _edit(path, "commands", dict[str, Command], change)


def save_check(path: Path, name: str, keys: Mapping[str, Any]) -> bool:
    """Save a `[[check]]` rule. Return whether it replaced one of the same name.

    Raises:
        UsageError: The keys don't make a valid rule, or the file cannot be changed safely.
    """
    rule = json.decode(json.encode(parse_rule({**keys, "name": name})))
    values = {key: _inline(value) for key, value in rule.items() if value is not None}

    def change(document: Any) -> bool:
        if same_name := [table for table in document.get("check", ()) if table.get("name") == name]:
            _update_table(same_name[-1], values)
        elif "check" in document:
            document["check"].append(values)
        else:
            document["check"] = [values]
        if not same_name and isinstance(added := document["check"][-1], Table):
            added.trivia.indent = "\n"
        return bool(same_name)

    return _edit(path, "check", list[Rule], change)


def _update_table(table: Any, values: Mapping[str, Any]) -> None:
    """Replace a table's values key by key, so that the comments beside the keys stay."""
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


def _edit(path: Path, section: str, schema: type, change: Callable[[Any], bool]) -> bool:
    """Apply `change` to the file, and return what it returns.

    The change is also applied to the file's plain values, and the new text must parse to those.
    """
    path = path.resolve()
    with _folder_lock(path.parent):
        old = ""
        if path.exists():
            read_section(path, section, schema)
            if not os.access(path, os.W_OK):
                raise ConfigError(f"{path} is read-only, so nothing was saved.")
            old = path.read_bytes().decode()
        text = old.removeprefix(_BOM)
        if re.search("\r(?!\n)", text):
            raise ConfigError(f"{path} has lines that end in CR alone. Save it with LF or CRLF.")
        replaced = change(expected := tomllib.loads(text))
        with suppress(TOMLKitError, tomllib.TOMLDecodeError):
            change(document := tomlkit.parse(text))
            new = document.as_string()
            if old.count("\r\n") == old.count("\n") > 0:
                new = re.sub(r"(?<!\r)\n", "\r\n", new)
            if tomllib.loads(new) == expected:
                _write_atomically(path, _BOM + new if old.startswith(_BOM) else new)
                return replaced
    raise ConfigError(f"Saving would change what else {path} says. Add this to it by hand.")


@contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
    """Lock a folder. The file itself gets replaced, and a lock file would be left behind."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write_atomically(path: Path, text: str) -> None:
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
