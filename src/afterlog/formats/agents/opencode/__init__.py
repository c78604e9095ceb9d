"""OpenCode."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from afterlog.formats.agents import Agent, path_from_variable

_SESSION_PIECES = r"/opencode/storage/(?!session/)"


def _data_folder() -> Path:
    return path_from_variable("XDG_DATA_HOME", "~/.local/share") / "opencode"


def _find_transcripts() -> Iterator[Path]:
    """Each release channel has a database. Before 1.2, each session had a file."""
    folder = _data_folder()
    yield from folder.glob("opencode*.db")
    if (chosen := folder / os.environ.get("OPENCODE_DB", "")).is_file():
        yield chosen
    yield from folder.glob("storage/session/*/*.json")


AGENT = Agent(
    name="opencode",
    title="OpenCode",
    transcript_folders=lambda: [_data_folder()],
    find_transcripts=_find_transcripts,
    is_ignored_file=lambda path: "/storage/" in path and bool(re.search(_SESSION_PIECES, path)),
    session_variables=("OPENCODE_SESSION_ID",),
    resume="opencode --session",
    tools={
        "edit": ("edit", "multiedit", "write", "patch", "apply_patch"),
        "read": ("read", "grep", "glob", "list"),
        "shell": ("bash", "shell"),
        "sub-agent": ("task", "subagent"),
    },
)
