"""Parses a shell script well enough to say which programs it runs and which files it writes."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from afterlog.model.rows import Span
from afterlog.model.values import is_ref

_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"\\]?([A-Za-z_]\w*)")
_IN_DOUBLE_QUOTES = r'[^"\\]*(?:\\.[^"\\]*)*'
_COMMENT = r"#[^\n]*"
_REDIRECT = r"\d?>&\d|&?\d?>>?|<+"
_OPERATOR = r"&&|\|\||[;|&()\n]"
_UNQUOTED = r"""[^\s;|&()<>'"\\]+"""
_WORD = rf"""(?:{_UNQUOTED}|\\.|'[^']*'|"{_IN_DOUBLE_QUOTES}")+"""
_TOKEN = re.compile(
    f"{_COMMENT}|(?P<redirect>{_REDIRECT})|(?P<operator>{_OPERATOR})|(?P<word>{_WORD})", re.DOTALL
)
_QUOTED = re.compile(rf"""'([^']*)'|"({_IN_DOUBLE_QUOTES})"|\\(.)""", re.DOTALL)
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})

# A launcher is a word that only leads up to the program that matters.
_ASSIGNMENT = r"\w+=.*"
_KEYWORD = r"if|then|else|do|\{"
_WRAPPER = "time|env|nice|sudo|exec|timeout|xvfb-run|xargs|coverage|afterlog"
_PACKAGE_RUNNER = "npx|bunx|uvx|pipx|uv|poetry|pdm|pipenv|hatch|pixi|bundle"
_INTERPRETER = r"python[\d.]*|py|(?:ba|z|da)?sh"
_LAUNCHER = re.compile(f"{_ASSIGNMENT}|{_KEYWORD}|{_WRAPPER}|{_PACKAGE_RUNNER}|{_INTERPRETER}")
_LAUNCHER_ARGUMENT = re.compile(r"-.*|run|tool|[\d.]+[smh]?")
_OPTION_WITH_VALUE = re.compile(
    "--(?:with|extra|group|python|project|directory|package|name|stage|kind|scope|store)|-[WX]"
)
_CODE_MODE_CALL = re.compile(rf'tools\.(apply_patch)|\bcmd"?:\s*"({_IN_DOUBLE_QUOTES})"')
_MAX_DEPTH = 4


class Command(NamedTuple):
    """One simple command of a script.

    Attributes:
        words: The program's name, without its folder, and then its arguments.
        writes: The files that its output is redirected to.
        sets_exit_code: Whether the script fails if this command does.
    """

    words: list[str]
    writes: list[str]
    sets_exit_code: bool


def arguments(span: Span) -> dict[str, Any]:
    """Return a call's arguments: its `input` if that is an object, or else all of its data."""
    value = span.data.get("input")
    return value if type(value) is dict and not is_ref(value) else span.data


def script_of(span: Span) -> Any:
    """Return the command line that a span ran, as it is stored, or None."""
    fields = arguments(span)
    return fields.get("command") or fields.get("cmd")


def commands(script: object, depth: int = 0) -> list[Command]:
    """Return the simple commands of a script or of an argument list, in order.

    Launchers such as `uv run` are removed. `depth` is the number of enclosing `bash -c` calls.
    """
    if isinstance(script, list):
        parsed = [Command([str(word) for word in script], [], True)]
    else:
        parsed = _split(script) if isinstance(script, str) else []
    return [inner for command in parsed for inner in _unwrap(command, depth)]


def code_mode(javascript: str) -> list[Command]:
    """Return the shell commands in a Codex script, whose own status says nothing of theirs."""
    lines = (patch or line for patch, line in _CODE_MODE_CALL.findall(javascript))
    script = "\n".join(lines).replace("\\n", "\n").replace('\\"', '"')
    return [command._replace(sets_exit_code=False) for command in commands(script)]


def _split(script: str) -> list[Command]:
    """Split a script at its operators, and unquote the words."""
    parts: list[tuple[list[str], list[str], str]] = []
    words: list[str] = []
    writes: list[str] = []
    redirect = ""
    lines = _without_here_documents(script.replace("\\\n", " "))
    for token in _TOKEN.finditer("\n".join(lines) + "\n"):
        if token["word"]:
            word = _QUOTED.sub(lambda part: part[part.lastindex or 0], token["word"])
            if redirect.endswith(">"):
                writes.append(word)
            elif not redirect or ">&" in redirect:
                words.append(word)
        elif token["operator"] and words:
            parts.append((words, writes, token["operator"]))
            words, writes = [], []
        redirect = token["redirect"] or ""
    parsed: list[Command] = []
    for words, writes, operator in reversed(parts):
        if parsed:
            sets_exit_code = operator == "&&" and parsed[-1].sets_exit_code
        else:  # the last command
            sets_exit_code = operator != "&"
        parsed.append(Command(words, writes, sets_exit_code))
    return parsed[::-1]


def _without_here_documents(script: str) -> Iterator[str]:
    """Yield the lines that are not the text of a here-document."""
    delimiter = None
    for line in script.splitlines():
        if delimiter is None:
            yield line
            delimiter = match[1] if (match := _HERE_DOCUMENT.search(line)) else None
        elif line.strip() == delimiter:
            delimiter = None


def _unwrap(command: Command, depth: int) -> list[Command]:
    """Remove the words that only start another program: `uv run`, `env`, `bash -c`."""
    words = command.words
    for index, word in enumerate(words):
        program = word.rpartition("/")[2]
        flag = words[index + 1] if index + 2 < len(words) else ""
        if program in _SHELLS and re.fullmatch("-[a-z]*c", flag) and depth < _MAX_DEPTH:
            inner = commands(words[index + 2], depth + 1)
            return [
                nested._replace(sets_exit_code=nested.sets_exit_code and command.sets_exit_code)
                for nested in inner
            ]
        is_launcher_argument = index and (
            _LAUNCHER_ARGUMENT.fullmatch(word) or _OPTION_WITH_VALUE.fullmatch(words[index - 1])
        )
        if not (is_launcher_argument or _LAUNCHER.fullmatch(program) or _LAUNCHER.fullmatch(word)):
            return [command._replace(words=[program, *words[index + 1 :]])]
    return [command]
