"""Reading the edits in the arguments of a tool such as Edit, Write or apply_patch."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeGuard

import msgspec

from afterlog.analysis.edits.diffs import Edit, from_hunks, patch_edits, replacements, whole_file
from afterlog.model.values import NOT_STORED

_PATH_KEY = r"(?i)\w*(?:path|file|file_?name)"
_OLD_KEYS = ("old_string", "oldString", "old_str", "oldText", "old_text", "old", "search")
_NEW_KEYS = ("new_string", "newString", "new_str", "newText", "new_text", "new", "replace")
_CONTENT_KEYS = ("content", "contents", "file_text", "text", "code")
_BEGIN_PATCH = "*** Begin Patch"
_PATCH_IN_SCRIPT = r'"\*\*\* Begin Patch[^"\\]*(?:\\.[^"\\]*)*"|`\*\*\* Begin Patch(?:[^`\\]|\\.)*`'
_UNIFIED_FILE = r"(?m)^--- (?:a/)?(.+)\n\+\+\+ (?:b/)?(.+)\n"


def tool_edits(arguments: Any, facts: dict[str, Any], name: str) -> list[Edit]:
    """Return what a call of an edit tool changes.

    Args:
        arguments: The call's arguments, with no references.
        facts: The `patch`, `lines_added` and `lines_removed` that its agent reported, if any.
        name: The tool's name.
    """
    fields = arguments if type(arguments) is dict else {"input": arguments}
    if type(changes := fields.get("changes")) is dict:
        return [_file_change(path, change) for path, change in changes.items()]
    if "patch" in name.lower() or "diff" in name.lower():
        texts = (value for value in fields.values() if type(value) is str)
        if edits := [edit for text in texts for edit in any_patch_edits(text)]:
            return edits
    paths = (value for key, value in fields.items() if re.fullmatch(_PATH_KEY, key))
    path = next((path for path in paths if path and type(path) is str), NOT_STORED)
    if path == NOT_STORED or fields.get("command") == "view":
        return []
    patch = facts.get("patch")
    edit = from_hunks(path, patch) if _is_text(patch) else _from_arguments(path, fields)
    added, removed = facts.get("lines_added"), facts.get("lines_removed")
    if type(added) is int and type(removed) is int:
        edit.added, edit.removed, edit.replaces_file = added, removed, False
    return [edit]


def any_patch_edits(text: str) -> Iterator[Edit]:
    """Yield the edits of a patch, in the form of `apply_patch` or as a unified diff."""
    if _BEGIN_PATCH in text:
        yield from patch_edits(text)
        return
    _, *pieces = re.split(_UNIFIED_FILE, text)
    for old, new, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        path = (old if new.startswith("/dev/null") else new).partition("\t")[0]
        yield from_hunks(path, body.partition("\ndiff --git ")[0].rstrip("\n"))


def script_edits(javascript: str) -> Iterator[Edit]:
    """Yield the edits of the patches that a Codex script spells out and applies."""
    if "tools.apply_patch" not in javascript:
        return
    for literal in re.findall(_PATCH_IN_SCRIPT, javascript, re.DOTALL):
        with suppress(msgspec.DecodeError):
            is_template = literal.startswith("`")
            yield from patch_edits(literal[1:-1] if is_template else msgspec.json.decode(literal))


def _from_arguments(path: str, fields: dict[str, Any]) -> Edit:
    several = fields.get("edits")
    items = [item for item in several if type(item) is dict] if type(several) is list else [fields]
    pairs = [(_first_text(item, _OLD_KEYS), _first_text(item, _NEW_KEYS)) for item in items]
    if known := [(old or "", new) for old, new in pairs if new is not None]:
        return replacements(path, known)
    content = _first_text(fields, _CONTENT_KEYS)
    return Edit(path) if content is None else whole_file(path, content)


def _file_change(path: str, change: Any) -> Edit:
    """Return the edit for Codex's own record of what a patch did to a file."""
    match change:
        case {"unified_diff": str(diff)}:
            return from_hunks(change.get("move_path") or path, diff.rstrip("\n"))
        case {"type": "delete", "content": str(content)}:
            return replacements(path, [(content, "")])
        case {"content": str(content)}:
            return replacements(path, [("", content)])
    return Edit(path)


def _first_text(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((fields[key] for key in keys if _is_text(fields.get(key))), None)


def _is_text(value: Any) -> TypeGuard[str]:
    return type(value) is str and value != NOT_STORED
