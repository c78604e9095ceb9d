"""Qwen Code."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from afterlog.formats.agents import Agent, path_from_variable

_BESIDE_A_TRANSCRIPT = re.compile(r"/chats/(?:archive/)?[0-9a-f-]{36}\.[a-z-]+\.json$")


def _projects_folder() -> Path:
    home = path_from_variable("QWEN_HOME", "~/.qwen")
    return path_from_variable("QWEN_RUNTIME_DIR", home) / "projects"


def _find_transcripts() -> Iterator[Path]:
    for pattern in ("*/chats/*.jsonl", "*/chats/archive/*.jsonl", "*/subagents/*/agent-*.jsonl"):
        # Other files beside a transcript have a second suffix, as in `ID.ledger.jsonl`.
        paths = _projects_folder().glob(pattern)
        yield from (path for path in paths if "subagents" in pattern or "." not in path.stem)


def subagent_folder(transcript: str) -> str:
    """Return the folder that holds the transcripts of a session's sub-agents."""
    chats, name = os.path.split(transcript)
    project = os.path.dirname(chats.removesuffix("/archive"))
    return os.path.join(project, "subagents", name.removesuffix(".jsonl"))


AGENT = Agent(
    name="qwen-code",
    title="Qwen Code",
    transcript_folders=lambda: [_projects_folder()],
    find_transcripts=_find_transcripts,
    is_ignored_file=lambda path: bool(_BESIDE_A_TRANSCRIPT.search(path)),
    subagent_folder=subagent_folder,
    session_variables=("QWEN_CODE_SESSION_ID",),
    resume="qwen --resume",
    tools={
        "edit": ("edit", "replace", "write_file", "notebook_edit"),
        "read": ("read_file", "read_many_files", "grep_search", "glob", "list_directory"),
        "shell": ("run_shell_command",),
        "sub-agent": ("agent", "task"),
    },
)
