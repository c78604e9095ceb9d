"""The files that a run edited, for `changes`, `transcript` and `--where file=`."""

import posixpath
import re
from collections.abc import Iterator

from afterlog.analysis.edits.commands import command_edits
from afterlog.analysis.edits.diffs import Edit
from afterlog.analysis.edits.tools import script_edits, tool_edits
from afterlog.analysis.roles import Roles
from afterlog.analysis.shell import arguments, script_of
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import text_of

__all__ = ["Edit", "edits_by_span", "is_absolute", "is_same_file", "normalize_path"]

_ABSOLUTE = re.compile("[/~]|[A-Za-z]:/")
_SCRATCH = re.compile(r"(?:/private)?/(?:tmp|var/folders|var/tmp|dev|proc)/|(?:.*/)?\.git/")
_HOME = re.compile("/(?:Users|home)/[^/]+")
_FACTS = ("patch", "lines_added", "lines_removed")


def edits_by_span(trace: Trace, roles: Roles) -> dict[str, list[Edit]]:
    """Return the edits that took effect, by the id of the step that made them, in tree order.

    A path is relative to the folder in which the run began, if it is inside that. A step around
    another that edits, such as a framework's span around a tool, has no edits of its own.
    """
    edits: dict[str, list[Edit]] = {}
    superseded: set[str | None] = set()
    folder = normalize_path(trace.root.label("cwd") or "")
    for span in reversed(trace.spans):
        if span.kind not in ("tool", "command", "step"):
            continue
        is_edit_tool, own = roles.is_edit_tool(span), []
        if span.id not in superseded:
            for edit in _tool_edits(span, roles) if is_edit_tool else _shell_edits(span, roles):
                edit.path = _relative(edit.path, folder)
                own += [edit] if is_edit_tool or not _SCRATCH.match(edit.path) else []
        if own:
            edits[span.id] = own
        if own or (is_edit_tool and span.status != "ok") or span.id in superseded:
            superseded.add(span.parent)
    return dict(reversed(edits.items()))


def normalize_path(path: str) -> str:
    """Return a path of any system with forward slashes, and without `.` and `..` inside it."""
    return posixpath.normpath(path.replace("\\", "/"))


def is_absolute(path: str) -> bool:
    """Return whether a normalized path is absolute, on any system."""
    return bool(_ABSOLUTE.match(path))


def is_same_file(edited: str, wanted: str) -> bool:
    """Return whether two normalized paths can name one file. A relative one is the other's end."""
    if is_absolute(wanted) and not is_absolute(edited):
        return wanted.endswith(f"/{edited}")
    return edited == wanted or (not is_absolute(wanted) and edited.endswith(f"/{wanted}"))


def _relative(path: str, folder: str) -> str:
    """Return a path from a normalized folder if it is inside that, and otherwise in full."""
    if path.startswith("~/") and (home := _HOME.match(folder)):
        path = home[0] + path[1:]
    path = normalize_path(path)
    if not is_absolute(path):
        path = normalize_path(posixpath.join(folder, path))
    return path.removeprefix(f"{folder}/")


def _tool_edits(span: Span, roles: Roles) -> list[Edit]:
    if span.status != "ok":
        return []
    facts = roles.resolve({key: span.data.get(key) for key in _FACTS})
    given = span.data.get("input")
    fields = roles.resolve(given if type(given) is dict else span.data)
    return tool_edits(fields, facts, span.name)


def _shell_edits(span: Span, roles: Roles) -> Iterator[Edit]:
    """Yield a command's edits. If only a check in it failed, those before that took effect."""
    if not (script := roles.script(span)):
        return
    commands = [command for command, _ in script]
    if span.status != "ok":
        checks = (index for index, (_, program) in enumerate(script) if program)
        commands = commands[: next(checks, 0)] if span.check == "failed" else []
    fields = arguments(span)
    text = text_of(roles.resolve(script_of(span) or fields.get("input", "")))
    if span.name == "exec" and span.status == "ok":
        yield from script_edits(text)
    folder = fields.get("workdir") or fields.get("dir_path") or fields.get("cwd")
    yield from command_edits(commands, text, folder if type(folder) is str else "")
