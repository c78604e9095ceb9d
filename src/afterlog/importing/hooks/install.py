"""Adding afterlog's hooks to an agent's settings, and removing them."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from afterlog.config.projects import checkout_root
from afterlog.config.settings import Settings
from afterlog.formats.agents import agents_with_hooks, load_agent
from afterlog.formats.agents.hook_settings import Installation, InstalledHook, Obstacle
from afterlog.formats.agents.jsonc import Document
from afterlog.model.errors import AfterlogError, UsageError

State = Literal["installed", "not installed", "out of date", "switched off", "not trusted"]

_OUR_COMMAND = re.compile(r"\bafterlog'? hook [\w-]+ >/dev/null 2>&1 \|\| true$")


class HookStatus(Struct, frozen=True):
    """The state of an agent's hooks.

    `reason` says why a session here would not be fully recorded.
    """

    agent: str
    state: State
    path: str
    reason: str | None = None


class SettingsChange(Struct, frozen=True):
    """The text of a settings file before and after an edit."""

    agent: str
    path: Path
    before: str
    after: str

    def save(self) -> None:
        """Write the new text atomically.

        A link stays a link, and the file keeps its permissions.
        """
        if self.after == self.before:
            return
        path = self.path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            temporary = Path(folder, path.name)
            temporary.touch(0o600)
            with open(temporary, "wb") as file:
                file.write(self.after.encode())
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, temporary)
            temporary.replace(path)


class _HookGroup(Struct):
    hooks: list[dict[str, Any]] = []


def agents(name: str | None, *, present: bool = False) -> list[str]:
    """Return the names of the agents whose hooks a command applies to.

    Args:
        name: An agent's name or executable. Defaults to all agents with hooks.
        present: If no name is given, return only the agents that are on this machine.

    Raises:
        UsageError: No agent with hooks has this name.
        AfterlogError: No agent is present.
    """
    settings = {agent.name: agent.hook_settings() for agent in agents_with_hooks()}
    if name is not None:
        names = [agent for agent in settings if name.lower() in (agent, settings[agent].program)]
        if not names:
            raise UsageError(f"{name!r} is not an agent with hooks. Use: {', '.join(settings)}.")
        return names
    names = [
        agent
        for agent, agent_settings in settings.items()
        if not present
        or agent_settings.file().parent.is_dir()
        or shutil.which(agent_settings.program)
    ]
    if not names:
        raise AfterlogError("Found no coding agent. Name one, as in: afterlog hooks install codex")
    return names


def plan_install(agent: str) -> SettingsChange:
    """Return the change that installs an agent's hooks, without saving it.

    A hook that is already right stays where it is, since Codex ties its trust to the position.

    Raises:
        AfterlogError: The settings file is not valid.
    """
    path, before, document = _read_settings(agent)
    handler, events = _handler(agent), _events(agent)
    _remove_hooks(document, keep=dict.fromkeys(events, handler))
    if "hooks" not in document.value():
        document.append([], {}, key="hooks")
    installed = {hook.event for hook in _installed_hooks(document)}
    for event in (event for event in events if event not in installed):
        if event not in document.value()["hooks"]:
            document.append(["hooks"], [], key=event)
        document.append(["hooks", event], {"hooks": [handler]})
    return SettingsChange(agent, path, before, document.text)


def plan_uninstall(agent: str) -> SettingsChange:
    """Return the change that removes an agent's hooks, without saving it."""
    path, before, document = _read_settings(agent)
    removed = _remove_hooks(document, keep={})
    return SettingsChange(agent, path, before, document.text if removed else before)


def status(agent: str) -> HookStatus:
    """Return whether an agent's hooks are installed, and would run in the working folder.

    They are out of date if some are missing, or if they run another copy of afterlog.
    """
    path, before, document = _read_settings(agent)
    hooks = list(_installed_hooks(document))
    if not hooks:
        return HookStatus(agent, "not installed", str(path))
    obstacle = _first_obstacle(agent, path, hooks)
    is_switched_off = obstacle and obstacle.state == "switched off"
    if not is_switched_off and plan_install(agent).after != before:
        reason = f"To bring them up to date: afterlog hooks install {agent}"
        return HookStatus(agent, "out of date", str(path), reason)
    if obstacle:
        return HookStatus(agent, obstacle.state, str(path), obstacle.reason)
    return HookStatus(agent, "installed", str(path))


def _first_obstacle(agent: str, path: Path, hooks: list[InstalledHook]) -> Obstacle | None:
    if not Settings.load().enabled:
        return Obstacle("switched off", "AFTERLOG is off in this environment.")

    def disables_recording(value: str) -> bool:
        return not Settings.load(environ={"AFTERLOG": value}).enabled

    installation = Installation(path, hooks, checkout_root(Path.cwd()), disables_recording)
    return next(load_agent(agent).hook_settings().find_obstacles(installation), None)


def _events(name: str) -> list[str]:
    """Return the events to install for an agent."""
    agent = load_agent(name)
    supported = agent.hook_settings().supported_events
    return supported() if supported else list(agent.payload_type().events)


def _handler(agent: str) -> dict[str, Any]:
    """Return the settings entry that runs afterlog's hook."""
    settings = load_agent(agent).hook_settings()
    # -E and -P keep a project's own modules out. The ending makes even a deleted Python harmless.
    words = shlex.join([sys.executable, "-EP", "-m", "afterlog", "hook", agent])
    handler = {"type": "command", "command": f"{words} >/dev/null 2>&1 || true"}
    return settings.handler_fields | handler | {"timeout": settings.timeout}


def _read_settings(agent: str) -> tuple[Path, str, Document]:
    """Return an agent's settings file, its text and the parsed document."""
    path = load_agent(agent).hook_settings().file()
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        document = Document(text)
        _hook_groups(document)
    except UnicodeError:
        raise AfterlogError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        problem = f"{path} is not valid settings: {error}."
        raise AfterlogError(f"{problem} Nothing was changed; correct it and try again.") from None
    return path, text, document


def _hook_groups(document: Document) -> dict[str, list[_HookGroup]]:
    """Return the groups of hooks by event. Raise ValueError if they have the wrong shape."""
    hooks = msgspec.convert(document.value(), dict[str, Any]).get("hooks", {})
    events = msgspec.convert(hooks, dict[str, Any])
    # Older Gemini CLI settings have switches among the events, with lower-case names.
    events = {name: groups for name, groups in events.items() if not name.islower()}
    return msgspec.convert(events, dict[str, list[_HookGroup]])


def _installed_hooks(document: Document) -> Iterator[InstalledHook]:
    """Yield afterlog's own handlers."""
    for event, groups in _hook_groups(document).items():
        for group_index, group in enumerate(groups):
            for position, handler in enumerate(group.hooks):
                if _OUR_COMMAND.search(str(handler.get("command"))):
                    yield InstalledHook(event, group_index, position, handler)


def _remove_hooks(document: Document, keep: dict[str, dict[str, Any]]) -> bool:
    """Remove our handlers, except those in `keep`, and any container that this leaves empty.

    Return whether anything was removed.
    """
    unwanted = [hook for hook in _installed_hooks(document) if hook.handler != keep.get(hook.event)]
    for event, group_index, position, _ in reversed(unwanted):
        group: list[str | int] = ["hooks", event, group_index]
        document.remove([*group, "hooks", position])
        if document.is_empty([*group, "hooks"]):
            document.remove(group)
            for container in (group[:2], group[:1]):
                if document.is_empty(container):
                    document.remove(container)
    return bool(unwanted)
