"""An edit of one file, and making it from a patch or from the text before and after."""

import re
from collections.abc import Iterator

from msgspec import Struct

from afterlog.analysis.alignment import align

_PATCHED_FILE = r"(?m)^\*\*\* (Add|Update|Delete) File: (.+)\n?"
_MOVED_TO = "*** Move to: "
_CONTEXT_LINES = 3
_LAST_HUNK_END = r"(?m)^\*\*\* End Patch"


class Edit(Struct, gc=False):
    """What one step did to one file.

    Attributes:
        added: How many lines it added, or None if the trace does not show that. So for `removed`.
        diff: The hunks, as in a unified diff, or "". They have line numbers only if the source did.
        replaces_file: Whether it wrote the whole file, whose earlier text is not known.
        deletes_file: Whether it removed the file, or moved it away.
    """

    path: str
    added: int | None = None
    removed: int | None = None
    diff: str = ""
    replaces_file: bool = False
    deletes_file: bool = False


def from_hunks(path: str, diff: str) -> Edit:
    """Return the edit that these hunks make."""
    signs = [line[:1] for line in diff.split("\n")]
    return Edit(path, signs.count("+"), signs.count("-"), diff)


def whole_file(path: str, text: str) -> Edit:
    """Return the edit that writes this text as a file."""
    edit = from_hunks(path, "\n".join(f"+{line}" for line in _lines(text)))
    edit.replaces_file = True
    return edit


def replacements(path: str, pairs: list[tuple[str, str]]) -> Edit:
    """Return the edit that puts the second text of each pair in place of the first."""
    return from_hunks(path, "\n@@\n".join(_compare(old, new) for old, new in pairs))


def patch_edits(patch: str) -> Iterator[Edit]:
    """Yield the edits of a patch in the form that `apply_patch` takes."""
    _, *pieces = re.split(_PATCHED_FILE, patch)
    for action, path, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        lines = _lines(re.split(_LAST_HUNK_END, body, maxsplit=1)[0])
        path = path.strip()
        if lines and lines[0].startswith(_MOVED_TO):
            yield Edit(path, 0, 0, deletes_file=True)
            path = lines[0].removeprefix(_MOVED_TO).strip()
        if action == "Delete":
            yield Edit(path, added=0, deletes_file=True)
        else:
            hunks = "\n".join(line for line in lines if not line.startswith("*** "))
            yield _minimal(from_hunks(path, hunks.removeprefix("@@\n")))


def _minimal(edit: Edit) -> Edit:
    """Count as git would. A model's patch may remove a line and add it again unchanged."""
    if edit.added and edit.removed:
        for hunk in re.split(r"(?m)^@@.*", edit.diff):
            lines = hunk.split("\n")
            old, new = ([line[1:] for line in lines if line[:1] != sign] for sign in "+-")
            kept = sum(None not in pair for pair in align([(old, new)]))
            unchanged = max(0, kept - sum(line[:1] not in ("+", "-") for line in lines))
            edit.added, edit.removed = edit.added - unchanged, edit.removed - unchanged
    return edit


def _compare(before: str, after: str) -> str:
    """Return the hunks between two pieces of a file, with a few unchanged lines around each."""
    old, new = _lines(before), _lines(after)
    if old and new and before.endswith("\n") != after.endswith("\n"):
        old, new = before.split("\n"), after.split("\n")
    lines = [
        f"+{new[j or 0]}" if i is None else f"-{old[i]}" if j is None else f" {old[i]}"
        for i, j in align([(old, new)])
    ]
    shown: list[str] = []
    for index, line in enumerate(lines):
        near = lines[max(0, index - _CONTEXT_LINES) : index + _CONTEXT_LINES + 1]
        if line[0] != " " or any(other[0] != " " for other in near):
            shown.append(line)
        elif shown and shown[-1] != "@@":
            shown.append("@@")
    return "\n".join(shown).removesuffix("\n@@")


def _lines(text: str) -> list[str]:
    """Split at line feeds only, as git does."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
