"""The variables that a coding agent has, but keeps from its hooks and commands.

Where `GITHUB_SHA` is set, Gemini CLI passes on only a short list of variables, and none of
afterlog's. Other settings, its own and other agents', withhold secrets, which could then not be
masked by their value. Both are read from the agent's process, and from Gemini CLI's `.env` file.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from afterlog.recording.command.session import agent_process, ancestors
from afterlog.storage import system

_SETTINGS = ("AFTERLOG", "TRACEPARENT", "XDG_")
_QUOTED = r"""(?P<quote>["'`])(?P<quoted>(?:\\.|[^\\\0])*?)(?P=quote)"""
_DOTENV_LINE = (
    rf"(?ms)^[ \t]*(?:export +)?(?P<name>[\w.-]+) *[=:] *(?:{_QUOTED}|(?P<bare>[^#\n\0]*))"
)


def restore_for_hook() -> None:
    """Add to this process's environment what its agent has withheld."""
    agent = agent_process()
    theirs = _environment(agent.pid) if agent else {}
    if "GEMINI_SESSION_ID" in os.environ:
        if not theirs and "GITHUB_ENV" in os.environ and not _is_strict(os.environ):
            os.environ["AFTERLOG"] = "0"  # it was stripped, and of what cannot be known
        theirs = _gemini_dotenv(os.environ.get("GEMINI_PROJECT_DIR", "")) | theirs
    with_settings = _is_strict(theirs) and not _is_strict(os.environ)
    for name, value in theirs.items():
        if with_settings or not name.startswith(_SETTINGS):
            os.environ.setdefault(name, value)


@contextmanager
def agents_settings() -> Iterator[None]:
    """Inside the block, afterlog's variables are those of the Gemini CLI that ran this command.

    They are taken away again, and no secret is restored: the command was not meant to have them.
    """
    withheld = {}
    if "GEMINI_CLI" in os.environ and not _is_strict(os.environ):
        environments = (_environment(process.pid) for process in ancestors())
        theirs = next((one for one in environments if "GEMINI_CLI" not in one), {})
        if _is_strict(theirs):
            theirs = _gemini_dotenv(theirs.get("PWD", "")) | theirs
            names = (name for name in theirs.keys() - os.environ if name.startswith(_SETTINGS))
            withheld = {name: theirs[name] for name in names}
    os.environ.update(withheld)
    try:
        yield
    finally:
        for name in withheld:
            del os.environ[name]


def _is_strict(environ: Mapping[str, str]) -> bool:
    """Whether a Gemini CLI with this environment strips it. It then strips these two as well."""
    return bool(environ.get("GITHUB_SHA")) or environ.get("SURFACE") == "Github"


def _gemini_dotenv(start: str) -> dict[str, str]:
    """Gemini CLI loads the nearest such file after it has started, so its process shows none."""
    with suppress(OSError, RuntimeError):
        folder = Path(start).absolute()
        home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
        for one in (folder, *folder.parents, home):
            for path in filter(Path.is_file, (one / ".gemini" / ".env", one / ".env")):
                lines = re.finditer(_DOTENV_LINE, path.read_text("utf-8-sig", "replace"))
                return {line["name"]: _dotenv_value(line) for line in lines}
    return {}


def _dotenv_value(line: re.Match[str]) -> str:
    if line["quote"] == '"':
        return line["quoted"].replace("\\n", "\n")
    return line["quoted"] if line["quote"] else line["bare"].strip()


def _environment(pid: int) -> dict[str, str]:
    entries = (os.fsdecode(entry).partition("=") for entry in system.environment(pid) or ())
    return {name: value for name, equals, value in entries if name and equals}
