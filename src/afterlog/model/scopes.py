"""Scope keys. A scope that is named after a project is `name@mark`; any other is its name.

The mark comes from the project's path, and keeps two projects with one name apart.
"""

import re
from collections import Counter
from collections.abc import Collection

from afterlog.model.ids import hash_text

_MARKED = re.compile(r"(.*)@([0-9a-f]{8})", re.DOTALL)


def project_key(folder: str) -> str:
    """Return the scope key of the project in a folder."""
    name = re.split(r"[/\\]", folder.rstrip("/\\"))[-1] or "root"
    return join_key(name, hash_text(folder)[:8])


def join_key(name: str, mark: str | None) -> str:
    return f"{name}@{mark}" if mark else name


def split_key(key: str) -> tuple[str, str | None]:
    """Return a key's name, and its mark if it has one."""
    match = _MARKED.fullmatch(key)
    return (match[1], match[2]) if match else (key, None)


def display_names(keys: Collection[str]) -> dict[str, str]:
    """Return the display name of each scope: its name, or its whole key if the name is shared."""
    names = {key: split_key(key)[0] for key in keys}
    uses = Counter(names.values())
    return {
        key: name if uses[name] == 1 else key if key != name else f"{name}@"
        for key, name in names.items()
    }


def matching(text: str, keys: Collection[str]) -> list[str]:
    """Return the keys of the scopes that a user's text names: by name, key or display name."""
    return [
        key for key, label in display_names(keys).items() if text in (key, label, split_key(key)[0])
    ]
