"""Codex. It calls a transcript a rollout, and a session or a sub-agent a thread."""

from pathlib import Path

from afterlog.formats.agents import Agent, path_from_variable


def config_folder() -> Path:
    """Return the folder that holds Codex's settings and rollouts."""
    return path_from_variable("CODEX_HOME", "~/.codex")


def _transcript_folders() -> list[Path]:
    return [config_folder() / "sessions", config_folder() / "archived_sessions"]


AGENT = Agent(
    name="codex",
    title="Codex",
    transcript_folders=_transcript_folders,
    session_variables=("CODEX_SESSION_ID", "CODEX_THREAD_ID"),
    call_variable="CODEX_TOOL_CALL_ID",
    resume="codex resume",
    tools={
        "edit": ("apply_patch",),
        "read": ("read_file", "grep_files", "list_dir"),
        "shell": ("exec_command", "shell", "shell_command"),
        "sub-agent": ("spawn_agent",),
    },
    has_hooks=True,
)
