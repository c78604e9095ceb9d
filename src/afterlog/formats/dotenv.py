"""Reading a `.env` file, as Node's dotenv does."""

import re
from contextlib import suppress
from pathlib import Path

_NAME = r"(?:export +)?(?P<name>[\w.-]+)"
_QUOTED_VALUE = r"""(?P<quote>["'`])(?P<quoted>(?:\\.|[^\\\0])*?)(?P=quote)"""
_BARE_VALUE = r"(?P<bare>[^#\n\0]*)"
_LINE = rf"(?ms)^[ \t]*{_NAME} *[=:] *(?:{_QUOTED_VALUE}|{_BARE_VALUE})"


def read_dotenv(path: Path) -> dict[str, str]:
    """Return the variables in a file. One that cannot be read has none."""
    with suppress(OSError):
        if path.is_file():  # a password manager's is a pipe, which only the program may read
            lines = re.finditer(_LINE, path.read_text("utf-8-sig", "replace"))
            return {line["name"]: _value(line) for line in lines}
    return {}


def _value(line: re.Match[str]) -> str:
    if line["quote"] == '"':
        return line["quoted"].replace("\\n", "\n")
    return line["quoted"] if line["quote"] else line["bare"].strip()
