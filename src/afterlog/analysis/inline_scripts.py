"""Reads a script that is given to `python -c`, `python -` or `node -e`."""

import re
import sys

from afterlog.analysis.shell import Command

_INTERPRETER = re.compile(r"python[\d.]*|node|bun|ruby")
_TARGET = r"""(?P<quote>['"]?)(?P<target>[\w./~@\[\]-]+)(?P=quote)"""
_WRITES = (
    rf"""\bopen\(\s*{_TARGET}\s*,\s*(?:mode=)?['"](?:[wa]|r\+)""",
    rf"\bPath\({_TARGET}\)\.write_text\(",
    r"(?<![\w.])(?P<quote>)(?P<target>\w+)\.write_text\(",
    rf"\b(?:writeFileSync|writeFile|File\.write|Bun\.write)\(\s*{_TARGET}",
)
_FILE_NAME = r"""['"]([\w./~@\[\]-]+\.\w+)['"]"""
_PYTHON_IMPORT = r"(?m)(?:^|; ?)(?:from|import) (\w+)"
_RELATIVE_IMPORT = r"""(?:require\(|import\(|from )['"]\.{0,2}/(?!node_modules)|require_relative"""
_MAX_SCRIPT = 100_000
_MAX_TARGETS = 20


def files_written_by(command: Command) -> list[str]:
    """Return the paths that a command's inline script opens for writing, where it spells them."""
    if not (code := _script_of(command)):
        return []
    writes = (write for pattern in _WRITES for write in re.finditer(pattern, code))
    targets = dict.fromkeys((write["quote"], write["target"]) for write in writes)
    paths: list[str] = []
    for is_literal, target in list(targets)[:_MAX_TARGETS]:
        paths += [target] if is_literal else _values_of(target, code)
    return list(dict.fromkeys(paths))


def imports_own_code(command: Command) -> bool:
    """Return whether a command's inline script imports a module that may be the project's."""
    code = _script_of(command)
    modules = set(re.findall(_PYTHON_IMPORT, code)) - sys.stdlib_module_names - {"yaml"}
    return bool(modules or re.search(_RELATIVE_IMPORT, code))


def _script_of(command: Command) -> str:
    if not _INTERPRETER.fullmatch(command.words[0]):
        return ""
    return "\n".join([*command.words[2:4], command.stdin])[:_MAX_SCRIPT]


def _values_of(variable: str, code: str) -> list[str]:
    """Return the file names that are assigned to a variable, or that a loop gives it."""
    values = re.findall(rf"\b{re.escape(variable)}(?: ?=| in )([^\n;]{{1,500}})", code)
    return [path for value in values for path in re.findall(_FILE_NAME, value)]
