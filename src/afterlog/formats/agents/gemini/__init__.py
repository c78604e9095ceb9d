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
    has_hooks=True,
)
