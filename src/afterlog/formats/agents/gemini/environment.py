"""Recovering the environment variables that Gemini CLI keeps from its hooks and commands.

In GitHub Actions it passes on only a short list of variables, and none of afterlog's. They are
read back from the agent's process, and from its `.env` file.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from afterlog.formats.agents import SETTING_PREFIXES, Environment, path_from_variable
from afterlog.formats.dotenv import read_dotenv


def config_folder() -> Path:
    """Return the folder that holds Gemini CLI's settings and sessions."""
    return path_from_variable("GEMINI_CLI_HOME", "~") / ".gemini"


def sandbox_folder() -> Path:
    """Return the folder that holds the sessions that Gemini CLI runs in the macOS sandbox."""
    return config_folder().parent / ".cache" / ".gemini"


def withheld_from_hook(agent_environment: Environment) -> Environment:
    """Return the variables that a hook should take from Gemini CLI's process and `.env` file."""
    variables = dict(agent_environment)
    may_be_stripped = not _is_strict(os.environ)
    if "GEMINI_SESSION_ID" in os.environ:
        if may_be_stripped and "GITHUB_ENV" in os.environ and not agent_environment:
            return {"AFTERLOG": "0"}  # what was stripped cannot be read, and may have said so
        variables = nearest_dotenv(os.environ.get("GEMINI_PROJECT_DIR", "")) | variables
    with_settings = may_be_stripped and _is_strict(variables)
    return {
        name: value
        for name, value in variables.items()
        if name not in os.environ and (with_settings or not name.startswith(SETTING_PREFIXES))
    }


def withheld_from_command(ancestors: Iterable[Environment]) -> Environment:
    """Return afterlog's variables, if the Gemini CLI that ran this command stripped them.

    No secret is returned: the command was not meant to have them.
    """
    if "GEMINI_CLI" not in os.environ or _is_strict(os.environ):
        return {}
    variables = next((dict(environ) for environ in ancestors if "GEMINI_CLI" not in environ), {})
    if not _is_strict(variables):
        return {}
    variables = nearest_dotenv(variables.get("PWD", "")) | variables
    return {name: value for name, value in variables.items() if name.startswith(SETTING_PREFIXES)}


def _is_strict(environ: Environment) -> bool:
    """Return whether Gemini CLI strips this environment. It then strips these two as well."""
    return bool(environ.get("GITHUB_SHA")) or environ.get("SURFACE") == "Github"


def nearest_dotenv(start: str) -> dict[str, str]:
    """Parse the nearest `.env` file. Gemini CLI loads it too late for its process to show it."""
    with suppress(OSError):
        start_folder = Path(start).absolute()
        for folder in (start_folder, *start_folder.parents, config_folder().parent):
            for path in filter(Path.is_file, (folder / ".gemini" / ".env", folder / ".env")):
                return read_dotenv(path)
    return {}
