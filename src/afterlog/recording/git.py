"""Reading the branch and the commit that are checked out, from git's own files."""

import re
from contextlib import suppress
from pathlib import Path

from afterlog.config.files import find_upwards

_BRANCH_PREFIX = "ref: refs/heads/"
_REFTABLE_STUB = ".invalid"  # HEAD names this branch if the refs are in git's binary format
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


def checkout(folder: Path) -> dict[str, str]:
    """Return the `branch` and `commit` of the repository that holds a folder, where known.

    A detached HEAD has no branch, and a new repository has no commit.
    """
    git = find_upwards(".git", folder)
    if git is None:
        return {}
    if link := _read(git):  # in a worktree or a submodule, `.git` is a file that names the folder
        git = git.parent / link.removeprefix("gitdir: ")
    head = _read(git / "HEAD")
    branch = head.removeprefix(_BRANCH_PREFIX) if head.startswith(_BRANCH_PREFIX) else ""
    commit = _branch_commit(git / _read(git / "commondir"), branch) if branch else head
    fields = {"branch": branch} if branch not in ("", _REFTABLE_STUB) else {}
    return fields | ({"commit": commit} if _COMMIT.fullmatch(commit) else {})


def _branch_commit(git: Path, branch: str) -> str:
    """Return the commit that a branch names, in its own file or else among the packed refs."""
    ref = f"refs/heads/{branch}"
    if commit := _read(git / ref):
        return commit
    before, found, _ = (_read(git / "packed-refs") + "\n").partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""


def _read(path: Path) -> str:
    """Return a regular file's text, or nothing. Opening anything else, such as a pipe, may hang."""
    with suppress(OSError, ValueError):
        if path.is_file():
            return path.read_bytes().decode(errors="replace").strip()
    return ""
