"""Parses a shell script well enough to say which programs it runs and which files it writes."""

import re
from typing import Any, NamedTuple

from afterlog.model.rows import Span
from afterlog.model.values import is_ref

_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"\\]?([A-Za-z_]\w*)")
_IN_DOUBLE_QUOTES = r'[^"\\]*(?:\\.[^"\\]*)*'
_COMMENT = r"#[^\n]*"
_REDIRECT = r"\d?>&\d|&?\d?>>?|<+"
_OPERATOR = r"&&|\|\||\|&|[;|&()\n]"
_UNQUOTED = r"""[^\s;|&()<>'"\\$]+|\$"""
# A substitution is part of its word, unless it only saves a command's output: `out=$(pytest)`.
_SUBSTITUTION = r"(?<!=)\$\([^()\n]{0,200}\)|\$\([^()\n]{0,200}\)(?![\s;&|])"
_WORD = rf"""(?:{_SUBSTITUTION}|{_UNQUOTED}|\\.|'[^']*'|"{_IN_DOUBLE_QUOTES}")+"""
_TOKEN = re.compile(
    f"{_COMMENT}|(?P<redirect>{_REDIRECT})|(?P<operator>{_OPERATOR})|(?P<word>{_WORD})", re.DOTALL
)
_QUOTED = re.compile(rf"""'([^']*)'|"({_IN_DOUBLE_QUOTES})"|\\(.)""", re.DOTALL)
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "fish"})

# A launcher is a word that only leads up to the program that matters.
_ASSIGNMENT = r"\w+=.*"
_KEYWORD = r"if|then|else|do|\{|!"
_WRAPPER = "time|env|nice|nohup|sudo|exec|g?timeout|stdbuf|xvfb-run|xargs|coverage|afterlog|rtk"
_PACKAGE_RUNNER = "npx|pnpx|bunx|uvx|pipx|uv|poetry|pdm|pipenv|hatch|pixi|rye|bundle|corepack|xcrun"
_INTERPRETER = r"python[\d.]*|py|(?:ba|z|da)?sh"
_LAUNCHER = re.compile(f"{_ASSIGNMENT}|{_KEYWORD}|{_WRAPPER}|{_PACKAGE_RUNNER}|{_INTERPRETER}")
_LAUNCHER_ARGUMENT = re.compile(r"-.*|run|tool|[\d.]+[smh]?")
_OPTION_WITH_VALUE = re.compile(
    "--(?:with|extra|group|python|project|directory|package|name|stage|kind|scope|store)|-[WX]"
)
# These start the command that comes after their own arguments.
_ENVIRONMENT = re.compile(
    r"(?:(?!npm|pnpm|yarn|bun|cargo|go |mise run)\S+ (?:exec|x|run)|dotenv)(?: \S+)*? --(?= )"
    r"|(?:fnm|nvm|volta|asdf|rbenv|pyenv) (?:exec|run)(?: -\S+| [\d.]+)*(?= )"
    r"|rtk (?:test|lint|err|proxy)(?= [a-z])"
    r"|nix (?:develop|shell)(?: \S+)*? (?:-c|--command)(?= )"
    r"|(?:docker(?:[ -]compose)?|podman) (?:exec|run)(?: -[evwu] \S+| -\S+)* \S+(?= )"
    r"|(?:conda|mamba|micromamba) run(?: -[np] \S+| -\S+)*(?= )"
    r"|(?:mise (?:exec|x)|direnv exec \S+|go tool|bun x|(?:npm|pnpm|yarn) (?:exec|dlx))(?= )"
)
_INLINE_SCRIPT = re.compile(r"(?:python[\d.]*|node|bun|ruby)(?: -[ce]?)?")
_SHELL_OPTIONS = re.compile(r"\bset (?:-\w+ )*-[a-z]*(e)|\b(pipefail)\b")
_PIPES = ("|", "|&")
_CODE_MODE_CALL = re.compile(rf'tools\.(apply_patch)|\bcmd"?:\s*"({_IN_DOUBLE_QUOTES})"')
_MAX_DEPTH = 4
_MAX_LAUNCHER_WORDS = 20
_MAX_FILTERS = 8


class Command(NamedTuple):
    """One simple command of a script.

    Attributes:
        words: The program's name, without its folder, and then its arguments.
        writes: The files that its output is redirected to.
        sets_exit_code: Whether the script fails if this command does.
        operator: What follows it, such as `&&` or `|`. The end of a line is `;`.
        piped_to: The words of each command that its output goes through.
        stdin: The text of its here-document.
    """

    words: list[str]
    writes: list[str]
    sets_exit_code: bool
    operator: str = ";"
    piped_to: tuple[list[str], ...] = ()
    stdin: str = ""


def arguments(span: Span) -> dict[str, Any]:
    """Return a call's arguments: its `input` if that is an object, or else all of its data."""
    value = span.data.get("input")
    return value if type(value) is dict and not is_ref(value) else span.data


def script_of(span: Span) -> Any:
    """Return the command line that a span ran, as it is stored, or None."""
    fields = arguments(span)
    code = fields.get("code") if fields.get("language") in ("shell", *_SHELLS) else None
    return fields.get("command") or fields.get("cmd") or code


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
    scripts = (line.replace("\\n", "\n").replace('\\"', '"') for line in lines)
    return [command for script in scripts for command in commands(script)]


def _split(script: str) -> list[Command]:
    """Split a script at its operators, and unquote the words."""
    parts: list[Command] = []
    words: list[str] = []
    writes: list[str] = []
    redirect = stdin = ""
    code, documents = _take_here_documents(script)
    for token in _TOKEN.finditer(code.replace("\\\n", " ") + "\n"):
        if word := token["word"]:
            word = _QUOTED.sub(lambda part: part[part.lastindex or 0], word)
            if redirect.endswith(">"):
                writes.append(word)
            elif redirect == "<<":
                stdin = documents.pop() if documents else ""
            elif not redirect or ">&" in redirect:
                words.append(word)
        elif operator := token["operator"]:
            operator = ";" if operator == "\n" else operator
            if words and words != ["}"]:
                parts.append(Command(words, writes, False, operator, (), stdin))
            elif parts and (words or parts[-1].operator == ")"):  # it follows a group
                parts[-1] = parts[-1]._replace(operator=operator, writes=parts[-1].writes + writes)
            words, writes, stdin = [], [], ""
        redirect = token["redirect"] or ""
    return _link(parts, code)


def _link(parts: list[Command], code: str) -> list[Command]:
    """Work out where each command's output and exit code go, from the last command back."""
    options = _SHELL_OPTIONS.findall(code)
    exits_on_error, pipefail = any(e for e, _ in options), any(p for _, p in options)
    linked: list[Command] = []
    pipeline_counts = True
    for command in reversed(parts):
        after = linked[-1] if linked else None
        piped_to: tuple[list[str], ...] = ()
        if after and command.operator in _PIPES:
            piped_to = (after.words, *after.piped_to)[:_MAX_FILTERS]
        elif command.operator == "&" or command.words[0] in ("if", "!", "while", "until"):
            pipeline_counts = False
        elif after and command.operator == "||":
            pipeline_counts = after.words[0] == "exit"
        elif after and command.operator != "&&":
            pipeline_counts = exits_on_error
        counts = pipeline_counts and (pipefail or not piped_to)
        linked.append(command._replace(sets_exit_code=counts, piped_to=piped_to))
    return linked[::-1]


def _take_here_documents(script: str) -> tuple[str, list[str]]:
    """Return the script without the text of its here-documents, and those texts, last first."""
    if "<<" not in script:
        return script, []
    code: list[str] = []
    documents: list[list[str]] = []
    delimiter = None
    for line in script.splitlines():
        if delimiter is None:
            code.append(line)
            if match := _HERE_DOCUMENT.search(line):
                delimiter = match[1]
                documents.append([])
        elif line.strip() == delimiter:
            delimiter = None
        else:
            documents[-1].append(line)
    return "\n".join(code), ["\n".join(lines) for lines in reversed(documents)]


def _unwrap(command: Command, depth: int) -> list[Command]:
    """Remove the words that only start another program: `uv run`, `env`, `bash -c`."""
    words = command.words
    index = 0
    while index < min(len(words), _MAX_LAUNCHER_WORDS):
        word, rest = words[index], words[index + 1 :]
        program = word.rpartition("/")[2]
        is_shell = program in _SHELLS and len(rest) > 1 and re.fullmatch("-[a-z]*c", rest[0])
        if is_shell and depth < _MAX_DEPTH:
            return [_inside(command, inner) for inner in commands(rest[1], depth + 1)]
        if environment := _ENVIRONMENT.match(" ".join([program, *rest[:_MAX_LAUNCHER_WORDS]])):
            index += environment[0].count(" ") + 1
            continue
        is_launcher_argument = index and (
            _LAUNCHER_ARGUMENT.fullmatch(word) or _OPTION_WITH_VALUE.fullmatch(words[index - 1])
        )
        is_launcher = _LAUNCHER.fullmatch(program) or _LAUNCHER.fullmatch(word)
        if not (is_launcher or is_launcher_argument) or _has_inline_script(program, rest):
            is_own_script = program == "test" and not word.startswith("/")  # not the shell's `test`
            return [command._replace(words=[word if is_own_script else program, *rest])]
        index += 1
    return [command]


def _has_inline_script(program: str, rest: list[str]) -> bool:
    return bool(_INLINE_SCRIPT.fullmatch(" ".join([program, *rest[:1]])))


def _inside(shell: Command, command: Command) -> Command:
    """Return a command of `bash -c`, whose output and exit code go where the shell's do."""
    return command._replace(
        sets_exit_code=command.sets_exit_code and shell.sets_exit_code,
        piped_to=command.piped_to + shell.piped_to,
        writes=command.writes + shell.writes,
    )
