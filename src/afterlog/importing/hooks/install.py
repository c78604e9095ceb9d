"""Putting afterlog's hooks into an agent's settings, and taking them out."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from afterlog.formats.agent_ids import CLAUDE_CODE, CODEX, GEMINI_CLI
from afterlog.importing.hooks.jsonc import Document
from afterlog.importing.hooks.switches import Hook, obstacle
from afterlog.importing.hooks.versions import events_for
from afterlog.model.errors import AfterlogError, UsageError

State = Literal["installed", "not installed", "out of date", "switched off", "not trusted"]

_OURS = re.compile(r"\bafterlog'? hook [\w-]+ >/dev/null 2>&1 \|\| true$")


class _Agent(NamedTuple):
    """`timeout` is in the agent's own unit. Codex allows no more than 3 seconds at the end."""

    program: str
    variable: str
    default: str
    file: str
    timeout: int


_AGENTS = {
    CLAUDE_CODE: _Agent("claude", "CLAUDE_CONFIG_DIR", "~/.claude", "settings.json", 3),
    CODEX: _Agent("codex", "CODEX_HOME", "~/.codex", "hooks.json", 3),
    GEMINI_CLI: _Agent("gemini", "GEMINI_CLI_HOME", "~", ".gemini/settings.json", 3000),
}


class Status(Struct, frozen=True):
    """`reason` says why a session in the working folder would not be fully recorded."""

    agent: str
    state: State
    path: str
    reason: str | None = None


class Change(Struct, frozen=True):
    """A settings file's text as it is, and as it is to be."""

    agent: str
    path: Path
    before: str
    after: str

    def save(self) -> None:
        """All or nothing. A link stays a link, and the file keeps its permissions."""
        if self.after == self.before:
            return
        path = self.path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            new = Path(folder, path.name)
            new.touch(0o600)
            with open(new, "wb") as file:
                file.write(self.after.encode())
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, new)
            new.replace(path)


class _Group(Struct):
    hooks: list[dict[str, Any]] = []


def agents(name: str | None, *, present: bool = False) -> list[str]:
    """The agent with this name, or all of them, or those that are `present` on this machine."""
    if name is not None:
        found = [key for key, one in _AGENTS.items() if name.lower() in (key, one.program)]
        if not found:
            raise UsageError(f"{name!r} is not an agent with hooks. Use: {', '.join(_AGENTS)}.")
        return found
    found = [
        key
        for key, one in _AGENTS.items()
        if not present or _path(key).parent.is_dir() or shutil.which(one.program)
    ]
    if not found:
        raise AfterlogError("Found no coding agent. Name one, as in: afterlog hooks install codex")
    return found


def installing(agent: str) -> Change:
    """A hook that is already right is left in place, since Codex ties its trust to that."""
    before, document = _open(agent)
    handler, events = _handler(agent), events_for(agent, _path(agent).parent)
    _remove_ours(document, keep=dict.fromkeys(events, handler))
    if "hooks" not in document.value():
        document.append([], {}, key="hooks")
    have = {event for event, *_ in _ours(document)}
    for event in (event for event in events if event not in have):
        if event not in document.value()["hooks"]:
            document.append(["hooks"], [], key=event)
        document.append(["hooks", event], {"hooks": [handler]})
    return Change(agent, _path(agent), before, document.text)


def uninstalling(agent: str) -> Change:
    before, document = _open(agent)
    removed = _remove_ours(document, keep={})
    return Change(agent, _path(agent), before, document.text if removed else before)


def status(agent: str) -> Status:
    """Hooks are out of date if some are missing, or if they run another copy of afterlog."""
    before, document = _open(agent)
    path, hooks = _path(agent), list(_ours(document))
    if not hooks:
        return Status(agent, "not installed", str(path))
    found = obstacle(agent, path, hooks)
    if installing(agent).after != before and not (found and found.state == "switched off"):
        reason = f"To bring them up to date: afterlog hooks install {agent}"
        return Status(agent, "out of date", str(path), reason)
    state, why = found or ("installed", None)
    return Status(agent, state, str(path), why)


def _handler(agent: str) -> dict[str, Any]:
    """-E and -P keep a project's own modules out. The ending makes even a lost Python harmless."""
    words = shlex.join([sys.executable, "-EP", "-m", "afterlog", "hook", agent])
    command = f"{words} >/dev/null 2>&1 || true"
    named = {"name": "afterlog"} if agent == GEMINI_CLI else {}
    return named | {"type": "command", "command": command, "timeout": _AGENTS[agent].timeout}


def _path(agent: str) -> Path:
    one = _AGENTS[agent]
    return Path(os.environ.get(one.variable) or one.default).expanduser() / one.file


def _open(agent: str) -> tuple[str, Document]:
    path = _path(agent)
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        document = Document(text)
        _groups(document)
    except UnicodeError:
        raise AfterlogError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        problem = f"{path} is not valid settings: {error}."
        raise AfterlogError(f"{problem} Nothing was changed; correct it and try again.") from None
    return text, document


def _groups(document: Document) -> dict[str, list[_Group]]:
    """Older Gemini CLI settings have switches among the events, in lower case."""
    hooks = msgspec.convert(document.value(), dict[str, Any]).get("hooks", {})
    events = msgspec.convert(hooks, dict[str, Any])
    events = {name: groups for name, groups in events.items() if not name.islower()}
    return msgspec.convert(events, dict[str, list[_Group]])


def _ours(document: Document) -> Iterator[Hook]:
    for event, groups in _groups(document).items():
        for in_event, group in enumerate(groups):
            for in_group, handler in enumerate(group.hooks):
                if _OURS.search(str(handler.get("command"))):
                    yield Hook(event, in_event, in_group, handler)


def _remove_ours(document: Document, keep: dict[str, dict[str, Any]]) -> bool:
    """Whatever held nothing but our hooks goes with them."""
    unwanted = [one for one in _ours(document) if one.handler != keep.get(one.event)]
    for event, in_event, in_group, _ in reversed(unwanted):
        group: list[str | int] = ["hooks", event, in_event]
        document.remove([*group, "hooks", in_group])
        if document.is_empty([*group, "hooks"]):
            document.remove(group)
            for holder in (group[:2], group[:1]):
                if document.is_empty(holder):
                    document.remove(holder)
    return bool(unwanted)
