"""A shell script, read well enough to say which programs it runs and which files it writes."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from afterlog.model.rows import Span
from afterlog.model.values import is_ref

_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"\\]?([A-Za-z_]\w*)")
_IN_DOUBLE_QUOTES = r'[^"\\]*(?:\\.[^"\\]*)*'
_TOKEN = re.compile(
    rf"""\#[^\n]*
      | (?P<redirect>\d?>&\d|&?\d?>>?|<+)
      | (?P<operator>&&|\|\||[;|&()\n])
      | (?P<word>(?:[^\s;|&()<>'"\\]+|\\.|'[^']*'|"{_IN_DOUBLE_QUOTES}")+)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(rf"""'([^']*)'|"({_IN_DOUBLE_QUOTES})"|\\(.)""", re.DOTALL)
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
_LAUNCHER = re.compile(
    r"\w+=.*|if|then|else|do|\{|time|env|nice|sudo|exec|timeout|xvfb-run|xargs|npx|bunx|uvx|pipx"
    r"|uv|poetry|pdm|pipenv|hatch|pixi|bundle|coverage|afterlog|python[\d.]*|py|(?:ba|z|da)?sh"
)
_LAUNCHER_WORD = re.compile(r"-.*|run|tool|[\d.]+[smh]?")
_TAKES_A_VALUE = re.compile(
    "--(?:with|extra|group|python|project|directory|package|name|stage|kind|scope|store)|-[WX]"
)
_CODE_MODE_CALL = re.compile(rf'tools\.(apply_patch)|\bcmd"?:\s*"({_IN_DOUBLE_QUOTES})"')
_MOST_NESTED = 4


class Command(NamedTuple):
    """`words` start with the program's bare name. `decides`: the script fails if this does."""

    words: list[str]
    writes: list[str]
    decides: bool


def arguments(span: Span) -> dict[str, Any]:
    """What a call was given, wherever its source put it."""
    given = span.data.get("input")
    return given if type(given) is dict and not is_ref(given) else span.data


def script_of(span: Span) -> Any:
    """The command line that a span ran, as it is stored, or None."""
    given = arguments(span)
    return given.get("command") or given.get("cmd")


def commands(script: object, depth: int = 0) -> list[Command]:
    """The simple commands of a script, or of a list of arguments, in order."""
    if isinstance(script, list):
        found = [Command([str(word) for word in script], [], True)]
    else:
        found = _split(script) if isinstance(script, str) else []
    return [inner for command in found for inner in _unwrap(command, depth)]


def code_mode(javascript: str) -> list[Command]:
    """The commands in one of Codex's scripts, whose own status says nothing of theirs."""
    lines = (patch or line for patch, line in _CODE_MODE_CALL.findall(javascript))
    script = "\n".join(lines).replace("\\n", "\n").replace('\\"', '"')
    return [command._replace(decides=False) for command in commands(script)]


def _split(script: str) -> list[Command]:
    parts: list[tuple[list[str], list[str], str]] = []
    words: list[str] = []
    writes: list[str] = []
    redirect = ""
    for token in _TOKEN.finditer("\n".join(_code_lines(script.replace("\\\n", " "))) + "\n"):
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
    found: list[Command] = []
    for words, writes, operator in reversed(parts):
        decides = (operator == "&&" and found[-1].decides) if found else operator != "&"
        found.append(Command(words, writes, decides))
    return found[::-1]


def _code_lines(script: str) -> Iterator[str]:
    """The lines that are not the text of a here-document."""
    end = None
    for line in script.splitlines():
        if end is None:
            yield line
            end = opened[1] if (opened := _HERE_DOCUMENT.search(line)) else None
        elif line.strip() == end:
            end = None


def _unwrap(command: Command, depth: int) -> list[Command]:
    """Look through whatever only starts another program: `uv run`, `env`, `bash -c`."""
    words = command.words
    for at, word in enumerate(words):
        program = word.rpartition("/")[2]
        flag = words[at + 1] if at + 2 < len(words) else ""
        if program in _SHELLS and re.fullmatch("-[a-z]*c", flag) and depth < _MOST_NESTED:
            inner = commands(words[at + 2], depth + 1)
            return [one._replace(decides=one.decides and command.decides) for one in inner]
        belongs = at and (_LAUNCHER_WORD.fullmatch(word) or _TAKES_A_VALUE.fullmatch(words[at - 1]))
        if not (belongs or _LAUNCHER.fullmatch(program) or _LAUNCHER.fullmatch(word)):
            return [command._replace(words=[program, *words[at + 1 :]])]
    return [command]
