"""Finding the project that a folder belongs to. A repository and its worktrees are one project.

A worktree that exists names its repository in its `.git` file. One that was deleted, or is on
another machine, is known by where it was, and by the branch that it had checked out.
"""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from afterlog.config.files import find_upwards
from afterlog.model.scopes import project_key

# These are matched against a path with forward slashes, and one more at its end.
_HOME = r"(?:[A-Za-z]:)?(?:/(?:Users|home)/[^/]+|/root)?"
_INSIDE = r"(.*?)/(?:\.worktrees?|\.trees|\.conductor|\.(?!codex/)[\w-]+/worktrees)/"
_BESIDE = r"(.*?/([^/]*[^/._-]))(?:[._-]|__)worktrees/"
_CODEX = r"(.*/\.codex/worktrees)/[^/]+/([^/]+)/"
_SHARED = r"(.*?/(?:\.?worktrees?|\.claude-worktrees|conductor/workspaces))/([^/]+)/[^/]"

_NOT_REPOSITORIES = frozenset({"git", "my", "all", "agent", "agents", "claude", "codex", "cursor"})
"""A folder such as `git-worktrees` holds the worktrees of any repository."""

_LEVELS_SEARCHED = 3
_MAIN_BRANCHES = frozenset({"main", "master", "develop", "dev", "trunk", "staging", "HEAD"})
"""Any repository may have these, so they identify none."""


def is_local(folder: str) -> bool:
    """Return whether a path is absolute on this system.

    One from another system must not be looked up relative to the working folder.
    """
    return os.path.isabs(folder) and "\0" not in folder


def checkout_root(folder: Path) -> Path:
    """Return the root of the git checkout or worktree that holds the folder, or else the folder."""
    marker = find_upwards(".git", folder)
    return marker.parent if marker else folder


def project_scope(folder: str, branch: str | None = None) -> str:
    """Return the scope key of the project that holds the folder. See `project_root`."""
    return project_key(project_root(folder, branch))


def project_root(folder: str, branch: str | None = None) -> str:
    """Return the main checkout of the repository that holds the folder, or else the folder.

    Args:
        folder: A path of this system or another. It need not exist.
        branch: The branch that was checked out there, which can identify a deleted worktree.
    """
    main = main_folder(folder, branch)
    return str(checkout_root(Path(main))) if is_local(main) else main


def main_folder(folder: str, branch: str | None = None) -> str:
    """Return the folder of the main checkout that stands for a folder of a worktree.

    For a deleted worktree, that is the checkout's root. Any other folder is returned as it is.
    """
    marker = find_upwards(".git", Path(folder)) if is_local(folder) else None
    if marker and (main := _main_checkout(marker)):
        return str(main / Path(folder).relative_to(marker.parent))
    guess = _repository_by_path(folder) or (branch and _repository_by_branch(folder, branch))
    # A repository that is still here knows best, unless it only lies around both, as a home
    # folder of dotfiles does.
    if not guess or (marker and not Path(guess).is_relative_to(marker.parent)):
        return folder
    return guess


def find_in_project(name: str, folder: Path, main: Path) -> Path | None:
    """Return the closest file or folder of this name. A worktree without one has its project's.

    Args:
        name: The name to look for.
        folder: Where to start looking upwards.
        main: The folder's `main_folder`.
    """
    own = find_upwards(name, folder)
    if main == folder or (own and not main.is_relative_to(own.parent)):
        return own
    return find_upwards(name, main)


def _main_checkout(marker: Path) -> Path | None:
    """Return the main checkout that a worktree's `.git` file names, or None if it is no worktree's.

    A submodule has such a file too, and is a project of its own.
    """
    link = read_git_file(marker).strip()
    if not link.startswith("gitdir:"):
        return None
    git_folder = Path(os.path.normpath(marker.parent / link.removeprefix("gitdir:").strip()))
    if git_folder.parent.name != "worktrees":
        return None
    shared = git_folder.parent.parent
    if checkout := re.search(
        r"(?m)^\s*worktree = (.+)$", read_git_file(shared / "config")
    ):  # a submodule
        return Path(os.path.normpath(shared / checkout[1]))
    return shared.parent if shared.name in (".git", ".bare") else shared


def _repository_by_path(folder: str) -> str | None:
    """Return the repository of a folder that is in one of the usual places for worktrees."""
    path = folder.replace("\\", "/") + "/"
    if "tree" not in path and "conductor" not in path:
        return None
    if match := re.match(_CODEX, path):
        return _in_shared_folder(folder[: match.end(1)], match[2], "*/{}")
    if (match := re.match(_INSIDE, path)) and _may_be_repository(match[1]):
        return folder[: match.end(1)]
    if (match := re.match(_BESIDE, path)) and (
        match[2] not in _NOT_REPOSITORIES or _is_repository(match[1])
    ):
        return folder[: match.end(1)]
    if match := re.match(_SHARED, path):
        return _in_shared_folder(folder[: match.end(1)], match[2], "{}/*")
    return None


def _may_be_repository(folder: str) -> bool:
    """Return whether a folder could be a repository, and is not one that holds several."""
    if re.fullmatch(_HOME, folder) or folder == os.path.expanduser("~"):
        return False
    return _is_repository(folder) or not any(_repositories_in(folder))


def _in_shared_folder(shared: str, name: str, pattern: str) -> str:
    """Return the repository of a worktree in a folder that has those of many, by their names.

    It is the one that the remaining worktrees of that name belong to, or else the one of that name
    beside the shared folder. If there is none, a made-up path keeps its worktrees together.
    """
    if is_local(shared):
        markers = Path(shared).glob(pattern.format(glob.escape(name)) + "/.git")
        if len(mains := set(filter(None, map(_main_checkout, markers)))) == 1:
            return str(mains.pop())
        if _is_repository(beside := os.path.join(os.path.dirname(shared), name)):
            return beside
    return f"{shared}/{name}"


def _repository_by_branch(folder: str, branch: str) -> str | None:
    """Return the repository near a deleted worktree, as after `git worktree add ../NAME`.

    Names alone would not do: `shop-admin` may be a repository of its own. So the folder must be
    named after both the repository and the branch, or the repository must know of it.
    """
    if branch in _MAIN_BRANCHES or (is_local(folder) and os.path.isdir(folder)):
        return None
    named = re.fullmatch(rf"(.*[^/\\._-])[._-]{{1,2}}{re.escape(branch.replace('/', '-'))}", folder)
    if not is_local(folder):
        return named[1] if named else None
    gone = Path(folder)
    while gone != gone.parent and not os.path.isdir(gone.parent):
        gone = gone.parent
    for around in gone.parents[:_LEVELS_SEARCHED]:
        repositories = _repositories_in(str(around))
        if len(owners := [r for r in repositories if _had_worktree(r, gone, folder, branch)]) == 1:
            return str(owners[0])
    return named[1] if named else None


def _had_worktree(repository: Path, gone: Path, folder: str, branch: str) -> bool:
    """Return whether a repository shows that a deleted folder near it was in its worktree.

    `gone` is the highest part of `folder` that no longer exists.
    """
    git = repository / ".git"
    listed = (Path(read_git_file(link).strip()).parent for link in git.glob("worktrees/*/gitdir"))
    if any(Path(folder).is_relative_to(root) and root.is_relative_to(gone) for root in listed):
        return True
    place = f"/{Path(folder).relative_to(repository.parent)}/"
    is_named_after_it = bool(re.search(rf"/{re.escape(repository.name)}[/._-]", place))
    endings = (branch.replace("/", "-"), branch.rpartition("/")[2])
    is_named_after_branch = any(f"/{ending}/" in place for ending in endings)
    has_branch = os.path.isfile(git / "refs/heads" / branch) or (
        f" refs/heads/{branch}\n" in read_git_file(git / "packed-refs")
    )
    return is_named_after_it + is_named_after_branch + has_branch >= 2


def _repositories_in(folder: str) -> Iterator[Path]:
    """Yield the main checkouts that are directly in a folder."""
    if is_local(folder):
        with suppress(OSError):
            yield from (path for path in Path(folder).iterdir() if os.path.isdir(path / ".git"))


def _is_repository(folder: str) -> bool:
    return is_local(folder) and os.path.exists(os.path.join(folder, ".git"))


def read_git_file(path: Path) -> str:
    """Return the text of one of git's files, or nothing if it is not a file that can be read."""
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()) if os.path.isfile(path) else ""
    return ""
