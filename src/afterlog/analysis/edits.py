"""The files that a run edited, and whether a path that a user gives names one of them."""

import posixpath
import re
from collections.abc import Iterator

from afterlog.analysis.failures import is_replay
from afterlog.analysis.roles import Roles
from afterlog.model.rows import Span
from afterlog.model.trace import Trace

_ABSOLUTE = re.compile("/|[A-Za-z]:/")


def edits(trace: Trace, roles: Roles) -> Iterator[tuple[Span, str]]:
    """Yield each step that changed a file, with the file's path.

    The path is absolute if the run says which folder it worked in. An edit that failed or was
    denied changed nothing, but a shell command may have written before it failed.
    """
    folder = normalize_path(trace.root.label("cwd") or "")
    for span in trace.spans:
        has_failed = span.status == "error" and roles.is_edit_tool(span)
        if not (has_failed or span.status == "cancelled" or is_replay(span)):
            for path in map(normalize_path, filter(None, roles.edited_paths(span))):
                yield (
                    span,
                    path if is_absolute(path) else normalize_path(posixpath.join(folder, path)),
                )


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
