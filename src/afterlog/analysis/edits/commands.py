"""Reading the edits in a shell command: redirections, `sed -i`, patches and inline scripts."""

import posixpath
import re
from collections.abc import Iterator

from afterlog.analysis.edits.diffs import Edit, replacements, whole_file
from afterlog.analysis.edits.tools import any_patch_edits
from afterlog.analysis.inline_scripts import files_written_by
from afterlog.analysis.roles import SOURCE_FILE
from afterlog.analysis.shell import Command

_PRINTERS = ("cat", "echo", "printf")
_IN_PLACE_FLAG = re.compile(r"-[a-zA-Z0-9]*i|--in-place")
_SCRIPT_FLAG = re.compile(r"-[a-zA-Z0-9]*[ef]|--expression|--file")
_NOT_A_PATH = re.compile(r"[$*?{}`\n]|^$|^&")
_UNKNOWN_FOLDER = "$"


def command_edits(commands: list[Command], script: str, folder: str) -> Iterator[Edit]:
    """Yield the edits of a script's commands, wherever it spells the file's name.

    Args:
        commands: The commands that ran.
        script: The text that they were parsed from.
        folder: The folder that the script started in, or "" for that of the run.
    """
    for command in commands:
        if command.words[0] in ("cd", "pushd"):
            folder = _join(folder, next(iter(command.words[1:]), _UNKNOWN_FOLDER))
        for edit in _edits(command, script):
            edit.path = edit.path and _join(folder, edit.path)
            if not _NOT_A_PATH.search(edit.path):
                yield edit


def _join(folder: str, path: str) -> str:
    if path == "-":
        return _UNKNOWN_FOLDER
    return path if path.startswith("~") else posixpath.join(folder, path)


def _edits(command: Command, script: str) -> Iterator[Edit]:
    program, *rest = command.words
    if program == "git" and rest[:1] in (["rm"], ["mv"], ["apply"]):
        program = f"git {rest.pop(0)}"
    operands = [word for word in rest if not word.startswith("-")]
    if program in ("apply_patch", "git apply", "patch"):
        is_trial = {"--check", "--dry-run", "--cached", "--stat"}.intersection(rest)
        yield from [] if is_trial else any_patch_edits(command.stdin or "\n".join(operands))
    elif program in ("sed", "gsed", "perl") and any(map(_IN_PLACE_FLAG.match, rest)):
        yield from map(Edit, _files_after_script(rest))
    elif (program == "git rm" and "--cached" not in rest) or program == "rm":
        is_wanted = SOURCE_FILE.fullmatch if program == "rm" else bool
        yield from (Edit(path, added=0, deletes_file=True) for path in operands if is_wanted(path))
    elif program in ("git mv", "mv", "cp") and len(operands) == 2:
        changed = operands[1:] if program == "cp" else operands
        if program == "git mv" or SOURCE_FILE.fullmatch(operands[1]):
            yield from (Edit(path) for path in changed if posixpath.splitext(path)[1])
    yield from map(Edit, files_written_by(command))
    for path in [*command.writes, *(operands if program == "tee" else ())]:
        if command.stdin and program in ("cat", "tee") and not (program == "cat" and operands):
            appends = "-a" in rest or re.search(rf">>\s*['\"]?{re.escape(path)}", script)
            text = command.stdin + "\n"
            yield replacements(path, [("", text)]) if appends else whole_file(path, text)
        elif program in _PRINTERS or SOURCE_FILE.fullmatch(path):  # not a program's log
            yield Edit(path)


def _files_after_script(words: list[str]) -> list[str]:
    """Return the files among the arguments of sed or perl."""
    has_script_flag = any(map(_SCRIPT_FLAG.fullmatch, words))
    operands = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word and not word.startswith("-") and not _SCRIPT_FLAG.fullmatch(before)
        if not (before == "-i" and word.startswith("."))  # a backup's suffix, on macOS
    ]
    return operands if has_script_flag else operands[1:]
