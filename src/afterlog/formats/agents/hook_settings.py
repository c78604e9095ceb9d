"""How an agent describes its hook settings, and helpers for reading settings files."""

import json
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from afterlog.formats.agents.jsonc import Document


class InstalledHook(NamedTuple):
    """One of afterlog's handlers, found at `hooks[event][group]["hooks"][position]`."""

    event: str
    group: int
    position: int
    handler: dict[str, Any]


class Installation(NamedTuple):
    """The installed hooks, and what an agent needs from afterlog to check them.

    Attributes:
        file: The settings file that holds the hooks.
        hooks: afterlog's handlers in that file.
        project_root: The root of the project around the working folder.
        disables_recording: Says whether a value of the `AFTERLOG` variable means "off".
    """

    file: Path
    hooks: Sequence[InstalledHook]
    project_root: Path
    disables_recording: Callable[[str], bool]


class Obstacle(NamedTuple):
    """A reason why installed hooks would not run.

    The state is "installed" if the agent will itself ask the user to remove the obstacle.
    """

    state: Literal["installed", "switched off", "not trusted"]
    reason: str


class HookSettings(Struct, frozen=True, kw_only=True):
    """Where and how afterlog's hooks are installed for one agent.

    Attributes:
        program: The agent's executable.
        file: Returns the settings file that holds the hooks.
        timeout: How long a hook may run, in the agent's own unit.
        find_obstacles: Yields the reasons why a session in the working folder would skip hooks.
        handler_fields: Extra fields for each handler.
        supported_events: Returns the events to install, if old versions do not accept them all.
        next_step: What the user must do after installing.
    """

    program: str
    file: Callable[[], Path]
    timeout: int
    find_obstacles: Callable[[Installation], Iterator[Obstacle]]
    handler_fields: dict[str, Any] = {}
    supported_events: Callable[[], list[str]] | None = None
    next_step: str | None = None


class Setting(NamedTuple):
    """A setting's value and the file that sets it. Both are None if no file does."""

    value: Any = None
    file: Path | None = None


def find_setting(files: Sequence[Path], *keys: str) -> Setting:
    """Look up a nested key. Later files override earlier ones."""
    for file in reversed(files):
        value: Any = read_settings(file)
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return Setting(value, file)
    return Setting()


def check_switch(files: Sequence[Path], name: str, *, off_when: bool) -> Iterator[Obstacle]:
    """Yield an obstacle if the setting with this dotted name turns hooks off."""
    value, file = find_setting(files, *name.split("."))
    if value is off_when:
        yield Obstacle("switched off", f"{name} is {json.dumps(value)} in {file}.")


def read_settings(file: Path) -> dict[str, Any]:
    """Parse a TOML or JSON file. A missing or broken one is empty: the agent reports the latter."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        value = tomllib.loads(text) if file.suffix == ".toml" else Document(text).value()
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
