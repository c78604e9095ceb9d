"""Claude Code."""

import os
from pathlib import Path

from afterlog.formats.agents import Agent, path_from_variable

SAVED_RESULTS_FOLDER = "tool-results"


def config_folder(default: str = "~/.claude") -> Path:
    """Return the folder that holds Claude Code's settings and transcripts."""
    return path_from_variable("CLAUDE_CONFIG_DIR", default)


def _transcript_folders() -> list[Path]:
    return [config_folder() / "projects", config_folder("~/.config/claude") / "projects"]


def _is_ignored_file(path: str) -> bool:
    is_workflow_journal = "subagents/workflows" in path and path.endswith("/journal.jsonl")
    return is_workflow_journal or path.endswith((".meta.json", "sessions-index.json"))


def _subagent_folder(transcript: str) -> str:
    return os.path.join(transcript.removesuffix(".jsonl"), "subagents")


AGENT = Agent(
    name="claude-code",
    title="Claude Code",
    transcript_folders=_transcript_folders,
    ignored_folders=(SAVED_RESULTS_FOLDER,),
    is_ignored_file=_is_ignored_file,
    subagent_folder=_subagent_folder,
    session_variables=("CLAUDE_CODE_SESSION_ID",),
    resume="claude --resume",
    tools={
        "edit": ("Edit", "MultiEdit", "Write", "NotebookEdit"),
        "read": ("Read", "Grep", "Glob", "LS"),
        "shell": ("Bash", "PowerShell"),
        "sub-agent": ("Agent", "Task"),
    },
    has_hooks=True,
)
