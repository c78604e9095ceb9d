"""GitHub Copilot CLI."""

from pathlib import Path

from afterlog.formats.agents import Agent, path_from_variable


def _sessions_folder() -> Path:
    return path_from_variable("COPILOT_HOME", "~/.copilot") / "session-state"


def _find_transcripts() -> list[Path]:
    """Each session has a folder, which also holds its work files. Early versions had one file."""
    return [*_sessions_folder().glob("*/events.jsonl"), *_sessions_folder().glob("*.jsonl")]


AGENT = Agent(
    name="copilot-cli",
    title="Copilot CLI",
    transcript_folders=lambda: [_sessions_folder()],
    find_transcripts=_find_transcripts,
    session_variables=("COPILOT_AGENT_SESSION_ID",),
    resume="copilot --resume",
    tools={
        "edit": ("create", "edit", "apply_patch", "str_replace_editor"),
        "read": ("view", "grep", "rg", "glob"),
        "shell": ("bash", "powershell"),
        "sub-agent": ("task",),
    },
)
