"""Claude Code's settings: which hooks it accepts, and what turns them off."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from afterlog.formats.agents.claude import config_folder
from afterlog.formats.agents.claude.hooks import Payload
from afterlog.formats.agents.claude.rows import first_conversation_row
from afterlog.formats.agents.hook_settings import (
    HookSettings,
    Installation,
    Obstacle,
    check_switch,
    find_setting,
)

SYSTEM_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)

_ALLOWS_UNKNOWN_EVENTS_SINCE = (2, 1, 101)
"""An older Claude Code ignores its whole settings file if that names an event it does not know."""

_OLDEST_EVENTS = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStop", "Stop"]
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


def _supported_events() -> list[str]:
    """Return the events that every copy of Claude Code on this machine accepts."""
    for version in (_version_on_path(), _version_last_used()):
        match = _VERSION.match(version or "")
        if match and tuple(map(int, match.groups())) < _ALLOWS_UNKNOWN_EVENTS_SINCE:
            return _OLDEST_EVENTS
    return list(Payload.events)


def _version_on_path() -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(["claude", "--version"], input=b"", capture_output=True, timeout=10)
        return done.stdout.decode(errors="replace")
    return None


def _version_last_used() -> str | None:
    """Return the version in the newest transcript. An editor's bundled copy shows only there."""
    with suppress(OSError, ValueError):
        transcripts = config_folder().glob("projects/*/*.jsonl")
        row = first_conversation_row(max(transcripts, key=lambda path: path.stat().st_mtime))
        return row.version if row else None
    return None


def managed_files() -> list[Path]:
    """Return the administrator's settings files, which override all others."""
    return [
        SYSTEM_FOLDER / "managed-settings.json",
        *sorted(SYSTEM_FOLDER.glob("managed-settings.d/*.json")),
    ]


def _find_obstacles(installation: Installation) -> Iterator[Obstacle]:
    managed = managed_files()
    local = Path.cwd() / ".claude"
    files = [installation.file, local / "settings.json", local / "settings.local.json", *managed]
    yield from check_switch(files, "disableAllHooks", off_when=True)
    yield from check_switch(managed, "allowManagedHooksOnly", off_when=True)
    locked, file = find_setting(managed, "strictPluginOnlyCustomization")
    if locked is True or (isinstance(locked, list) and "hooks" in locked):
        yield Obstacle("switched off", f"strictPluginOnlyCustomization covers hooks in {file}.")
    value, file = find_setting(files, "env", "AFTERLOG")
    if file and installation.disables_recording(str(value)):
        yield Obstacle("switched off", f"env.AFTERLOG is off in {file}.")


HOOK_SETTINGS = HookSettings(
    program="claude",
    file=lambda: config_folder() / "settings.json",
    timeout=3,  # seconds
    find_obstacles=_find_obstacles,
    supported_events=_supported_events,
)
