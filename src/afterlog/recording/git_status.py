"""Asking git whether the working tree has changes."""

import subprocess
from contextlib import suppress

_GIT_SECONDS = 5


def is_tree_clean() -> bool | None:
    """Whether git shows no changed or new file in the working folder's repository, if any."""
    with suppress(OSError, subprocess.SubprocessError):
        words = ["git", "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal"]
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=True
        )
        return not done.stdout
    return None
