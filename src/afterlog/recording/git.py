"""Reading the branch and the commit that are checked out, from git's own files."""

import re
from pathlib import Path

from afterlog.config.files import find_upwards
from afterlog.config.projects import read_git_file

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
    if link := read_git_file(git).strip():  # a worktree's or submodule's is a file that names it
        git = git.parent / link.removeprefix("gitdir: ")
    head = read_git_file(git / "HEAD").strip()
    branch = head.removeprefix(_BRANCH_PREFIX) if head.startswith(_BRANCH_PREFIX) else ""
    shared = git / read_git_file(git / "commondir").strip()  # where a worktree's branches are
    commit = _branch_commit(shared, branch) if branch else head
    fields = {"branch": branch} if branch not in ("", _REFTABLE_STUB) else {}
    return fields | ({"commit": commit} if _COMMIT.fullmatch(commit) else {})


def _branch_commit(git: Path, branch: str) -> str:
    """Return the commit that a branch names, in its own file or else among the packed refs."""
    ref = f"refs/heads/{branch}"
    if commit := read_git_file(git / ref).strip():
        return commit
    before, found, _ = read_git_file(git / "packed-refs").partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""
