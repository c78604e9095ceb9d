"""Which hook events the agent on this machine can be given."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from afterlog.formats.agent_ids import CLAUDE_CODE
from afterlog.formats.claude.files import opening_row
from afterlog.formats.hooks import EVENTS

_TOLERANT_SINCE = (2, 1, 101)
"""An older Claude Code ignores its whole settings file if that names an event it does not know."""

_OLDEST_EVENTS = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "SubagentStop", "Stop"]
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


def events_for(agent: str, folder: Path) -> list[str]:
    """`folder` has the agent's settings."""
    if agent == CLAUDE_CODE:
        for version in (_on_path(), _last_used(folder)):
            found = _VERSION.match(version or "")
            if found and tuple(map(int, found.groups())) < _TOLERANT_SINCE:
                return _OLDEST_EVENTS
    return list(EVENTS[agent])


def _on_path() -> str | None:
    with suppress(OSError, subprocess.TimeoutExpired):
        asked = subprocess.run(["claude", "--version"], input=b"", capture_output=True, timeout=10)
        return asked.stdout.decode(errors="replace")
    return None


def _last_used(folder: Path) -> str | None:
    """An editor brings a copy of its own, which shows only in the transcripts that it writes."""
    with suppress(OSError, ValueError):
        latest = max(folder.glob("projects/*/*.jsonl"), key=lambda path: path.stat().st_mtime)
        row = opening_row(latest)
        return row.version if row else None
    return None
