"""The coding agents. Each has a package here that holds everything specific to it.

    __init__.py   `AGENT`: its names, transcript folders, environment variables and tools
    reader.py     `FORMAT`: turns its transcripts into records
    hooks.py      `Payload`: what it sends to a hook (only if `has_hooks`)
    settings.py   `HOOK_SETTINGS`: where hooks are installed, and what disables them (likewise)
    redirect.py   `REDIRECT`: how to send its model calls through the proxy (only if in `CAPTURED`)

To add an agent, write such a package and list it in `PACKAGES`. Keep its `__init__.py` and
`hooks.py` quick to import: the agent waits for a hook twice in every tool call.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

if TYPE_CHECKING:
    from afterlog.formats.agents.hook_settings import HookSettings
    from afterlog.formats.agents.hooks import HookPayload
    from afterlog.formats.redirection import Redirect

PACKAGES = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "opencode": "opencode",
    "copilot-cli": "copilot",
    "pi": "pi",
    "qwen-code": "qwen",
}
"""Each agent's package, by the agent's name.

Stores keep import progress under the package's name, so a package must not be renamed. If an
environment or a hook payload fits several agents, the one that is listed last is chosen. A payload
that no agent claims goes to the first.
"""

CAPTURED = ("claude-code", "codex", "gemini-cli", "opencode")
"""The agents that `afterlog run --capture` knows how to redirect."""

SETTING_PREFIXES = ("AFTERLOG", "TRACEPARENT", "XDG_")
"""The environment variables that configure afterlog start with one of these."""

Environment = Mapping[str, str]
ToolRole = Literal["edit", "read", "shell", "sub-agent"]


class Agent(Struct, frozen=True, kw_only=True):
    """The facts about a coding agent that are needed without loading its reader.

    Attributes:
        name: Its name on the command line and in records. Run IDs are derived from it.
        title: Its name in messages.
        transcript_folders: Returns the folders that hold its transcripts, existing or not.
        find_transcripts: Returns its transcripts, where its folders hold too much else to search.
        transcript_subfolders: A glob for the only subfolders of those that are searched.
        transcript_suffixes: How the names of its transcripts end.
        ignored_folders: Names of folders that never hold transcripts.
        is_ignored_file: Says whether a path is one of its other files, which import skips.
        subagent_folder: Returns the folder that is imported along with a transcript.
        session_variables: The variables that give a command its session ID, the best first.
        call_variable: The variable that gives a command the ID of its tool call.
        marker_variable: For an agent that gives its session ID only to hooks, a variable that
            it sets for commands. They then look up the session that a hook saved for them.
        withheld_settings: Given the environments of a command's ancestors, returns those of
            afterlog's variables that the agent removed from the command's own.
        resume: The command that resumes a session, less the session's ID at its end.
        tools: The names of its own tools, by what they do.
        has_hooks: Whether the package has `hooks.py` and `settings.py`.
    """

    name: str
    title: str
    transcript_folders: Callable[[], list[Path]]
    find_transcripts: Callable[[], Iterable[Path]] | None = None
    transcript_subfolders: str | None = None
    transcript_suffixes: tuple[str, ...] = (".jsonl", ".jsonl.zst")
    ignored_folders: tuple[str, ...] = ()
    is_ignored_file: Callable[[str], bool] | None = None
    subagent_folder: Callable[[str], str] | None = None
    session_variables: tuple[str, ...] = ()
    call_variable: str | None = None
    marker_variable: str | None = None
    withheld_settings: Callable[[Iterable[Environment]], Environment] | None = None
    resume: str | None = None
    tools: dict[ToolRole, tuple[str, ...]] = {}
    has_hooks: bool = False

    def payload_type(self) -> "type[HookPayload]":
        """Load and return the class of this agent's hook payloads."""
        payload_type: type[HookPayload] = import_module(module_name(self.name, "hooks")).Payload
        return payload_type

    def hook_settings(self) -> "HookSettings":
        """Load and return the description of this agent's settings file."""
        settings: HookSettings = import_module(module_name(self.name, "settings")).HOOK_SETTINGS
        return settings


def load_agent(name: str) -> Agent:
    """Return the agent with this name, loading no other. Raise KeyError if there is none."""
    agent: Agent = import_module(f"{__name__}.{PACKAGES[name]}").AGENT
    return agent


def all_agents() -> list[Agent]:
    """Return every agent, in the order of `PACKAGES`."""
    return [load_agent(name) for name in PACKAGES]


def agents_with_hooks() -> list[Agent]:
    """Return the agents that afterlog can record through hooks."""
    return [agent for agent in all_agents() if agent.has_hooks]


def load_redirects() -> "dict[str, Redirect]":
    """Return how to capture each agent in `CAPTURED`, by its name."""
    return {name: import_module(module_name(name, "redirect")).REDIRECT for name in CAPTURED}


def tool_role(agent: str | None, tool: str) -> ToolRole | None:
    """Return what one of a coding agent's own tools does, or None for any other tool or agent."""
    return _tool_roles(agent).get(tool) if agent and agent in PACKAGES else None


@cache
def _tool_roles(agent: str) -> dict[str, ToolRole]:
    return {name: role for role, names in load_agent(agent).tools.items() for name in names}


def module_name(agent: str, module: str) -> str:
    """Return the full name of a module in an agent's package."""
    return f"{__name__}.{PACKAGES[agent]}.{module}"


def path_from_variable(variable: str, default: str | Path) -> Path:
    """Return the path in an environment variable, or the default, with `~` expanded."""
    return Path(os.path.expanduser(os.environ.get(variable) or default))
