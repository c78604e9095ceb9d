"""The folder that a replay runs in: whether it is as it was, and paths that name the old one."""

import os
from collections.abc import Iterator
from pathlib import Path

from afterlog.analysis.folder_paths import path_pattern, spellings
from afterlog.config.files import find_upwards
from afterlog.recording.git import checkout
from afterlog.recording.git_status import is_tree_clean
from afterlog.replaying.recording import Recording

_NEEDS_QUOTING = frozenset(" \t\n\"'\\$`&;|<>()*?[]{}")


class UnsafeFolderError(Exception):
    """A path cannot be rewritten, since a shell would then read it as another."""


class Move:
    """From the folder in which a run was recorded to the one in which it is replayed."""

    def __init__(self, old: str | None, new: str) -> None:
        self.old, self.new = _roots(old, new) if old and os.path.isabs(old) else (new, new)
        self.is_moved = self.old not in (self.new, "/")
        self._new_spellings = dict.fromkeys(_relative_spellings(self.old, new), self.new)
        self._new_spellings |= zip(spellings(self.old), spellings(self.new), strict=True)
        self._old = path_pattern(self._new_spellings)
        self._either = path_pattern([*self._new_spellings, *spellings(self.new)])

    def rewrite(self, text: str) -> str:
        """Return a reply's text with the new folder in place of the old one."""
        if not (self.is_moved and self._old.search(text)):
            return text
        if unsafe := _NEEDS_QUOTING.intersection(self.new).difference(self.old):
            raise UnsafeFolderError(
                f"names {self.old}, and a command would misread the {min(unsafe)!r} in {self.new}. "
                "Rename this folder"
            )
        return self._old.sub(lambda path: self._new_spellings[path[0]], text)

    def relative(self, text: str) -> str:
        """Return a text with `.` for either folder."""
        return self._either.sub(".", text) if self.is_moved else text


def _roots(old: str, new: str) -> tuple[str, str]:
    """Return the two repositories, if both folders are the same place in them, or else as given."""
    git = find_upwards(".git", Path(new))
    inside = new.removeprefix(str(git.parent)) if git else ""
    if inside.startswith("/") and old.endswith(inside) and old != inside:
        return old.removesuffix(inside), new.removesuffix(inside)
    return old, new


def _relative_spellings(old: str, working_folder: str) -> Iterator[str]:
    """Yield the paths that lead to the old folder from the home folder, and from the new one."""
    if old.startswith(home := os.path.expanduser("~") + "/"):
        yield from (f"{start}/{old.removeprefix(home)}" for start in ("~", "$HOME", "${HOME}"))
    if (path := os.path.relpath(old, working_folder)).startswith("../") and path[-2:] != "..":
        yield path


def state_warnings(recording: Recording, folder: Path) -> Iterator[str]:
    """Yield each way in which git shows that a folder is not as it was when the run began."""
    then, now = recording.starting_fact("commit"), checkout(folder).get("commit")
    if type(then) is str and then != now:
        here = f"is at {now[:10]}" if now else "has no commit"
        yield f"The run began at commit {then[:10]}, and this folder {here}."
    was_clean = recording.starting_fact("clean")
    if was_clean is False:
        yield "The run began with uncommitted changes, which were not recorded."
    elif (then or was_clean) and is_tree_clean() is False:
        since = ", and had none when the run began" if was_clean else ""
        yield f"This folder has uncommitted changes{since}."
