"""pi."""

from pathlib import Path

from afterlog.formats.agents import Agent, path_from_variable


def _transcript_folders() -> list[Path]:
    sessions = path_from_variable("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions"
    return [sessions, path_from_variable("PI_CODING_AGENT_SESSION_DIR", sessions)]


AGENT = Agent(
    name="pi",
    title="pi",
    transcript_folders=_transcript_folders,
    session_variables=("PI_SESSION_ID",),
    resume="pi --session",
    tools={
        "edit": ("edit", "write"),
        "read": ("read", "grep", "find", "ls"),
        "shell": ("bash", "powershell"),
        "sub-agent": ("subagent",),  # from an extension
    },
)
