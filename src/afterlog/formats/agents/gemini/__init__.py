"""Gemini CLI."""

from afterlog.formats.agents import Agent
from afterlog.formats.agents.gemini.environment import (
    config_folder,
    sandbox_folder,
    withheld_from_command,
)

AGENT = Agent(
    name="gemini-cli",
    title="Gemini CLI",
    transcript_folders=lambda: [config_folder() / "tmp", sandbox_folder() / "tmp"],
    transcript_subfolders="*/chats",  # it keeps much else beside its sessions
    transcript_suffixes=(".json", ".jsonl"),
    marker_variable="GEMINI_CLI",
    withheld_settings=withheld_from_command,
    resume="gemini --resume",
    tools={
        "edit": ("replace", "write_file"),
        "read": ("read_file", "read_many_files", "grep_search", "glob", "list_directory"),
        "shell": ("run_shell_command",),
        "sub-agent": ("invoke_agent",),
    },
    has_hooks=True,
)
