"""Tells when two check commands plainly check different code, so one says nothing of the other."""

import re
from typing import NamedTuple

from afterlog.analysis.verification.outcome import Script

_LANGUAGES = {
    "python": ("pytest", "unittest", "mypy", "pyright", "ruff", "flake8", "pylint"),
    "javascript": ("jest", "vitest", "mocha", "eslint", "biome", "tsc"),
    "go": ("go", "golangci-lint", "gotestsum"),
    "rust": ("cargo",),
    "ruby": ("rspec", "rubocop"),
}
_EXTENSIONS = {
    "python": "pyi?",
    "javascript": "[cm]?[jt]sx?|vue|svelte|astro",
    "go": "go",
    "rust": "rs",
    "ruby": "rb",
}
_PATH = re.compile(r"[\w.@\[\]-]*/[\w./@\[\]-]*|[\w-]+(?:\.\w+)+")


class Target(NamedTuple):
    """Where a step's one check ran, its program, and the paths that it was given."""

    folder: str
    program: str
    paths: tuple[str, ...]

    @property
    def names(self) -> set[str]:
        """The names of the files and folders that the command line gives."""
        parts = re.split("[/ ]", " ".join((self.folder, self.program, *self.paths)))
        return set(parts) - {"", ".", ".."}


def target_of(script: Script) -> Target | None:
    """Return what a step checked, or None if it ran several checks."""
    checks = [command.words for command, program in script if program]
    if len(checks) != 1:
        return None
    program, *arguments = checks[0]
    folder = " ".join(" ".join(command.words) for command, _ in script if command.words[0] == "cd")
    names = (argument.partition("::")[0] for argument in arguments)
    paths = (name.removeprefix("./").removesuffix("...") for name in names if _PATH.fullmatch(name))
    return Target(folder, program, tuple(paths))


def are_apart(first: Target | None, second: Target | None) -> bool:
    """Return whether two checks are of different languages, or of paths that do not overlap."""
    if not (first and second):
        return False
    if first.program != second.program:
        languages = {_language(first.program), _language(second.program)}
        return len(languages) == 2 and None not in languages
    overlap = any(a in b or b in a for a in first.paths for b in second.paths)
    return first.folder == second.folder and bool(first.paths and second.paths) and not overlap


def may_depend_on(target: Target | None, path: str) -> bool:
    """Return whether a file may change a check's result: not if it is in another language."""
    language = target and _language(target.program)
    return not (language and path) or bool(re.search(rf"\.(?:{_EXTENSIONS[language]})$", path))


def _language(program: str) -> str | None:
    return next((name for name, programs in _LANGUAGES.items() if program in programs), None)
