"""What a tool call did to a repository: its commits, pull requests, branch and changed lines."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from afterlog.model.catalog import COMMIT, PULL_REQUEST

GitEvent = tuple[str, dict[str, Any]]
"""An event's type and its data."""

_COMMITS = re.compile(r"\bgit\b[^\n|;&]{0,300}?\b(?:commit|cherry-pick|revert|rebase)\b")
_COMMIT_LINE = re.compile(
    r"^\[(detached HEAD|\S+)(?: \(root-commit\))? ([0-9a-f]{7,40})\] (.*)", re.MULTILINE
)
_OPENS_PULL_REQUEST = re.compile(r"\b(?:gh pr|glab mr) create\b")
_PULL_REQUEST_URL = r"https?://[^/\s]+/(\S+?)/(?:pull|-/merge_requests)/(\d{1,9})"
_SWITCHES = re.compile(r"\bgit (?:switch|checkout)\b|\bgh pr checkout\b")
_LEAVES_FOLDER = re.compile(r"\b(?:cd|pushd) ")
_SWITCHED = re.compile(r"Switched to (?:a new |and reset )?branch '([^'\s]+)'")


def shell_command(arguments: Any) -> str:
    """Return the command or script in a tool call's arguments, or nothing if it has none."""
    if type(arguments) is not dict:
        return ""
    command = arguments.get("command") or arguments.get("cmd") or arguments.get("input")
    return command if type(command) is str else ""


def git_events(command: str, output: str) -> Iterator[GitEvent]:
    """Yield the commits that a command made and the pull requests that it opened."""
    if "git" in command and _COMMITS.search(command):
        for branch, commit_id, subject in _COMMIT_LINE.findall(output):
            yield commit(commit_id, subject.rstrip(), None if " " in branch else branch)
    if " create" in command and _OPENS_PULL_REQUEST.search(command):
        for url in re.finditer(rf"(?m)^{_PULL_REQUEST_URL}(?=\s*$)", output):
            yield pull_request(url[0])


def commit(commit_id: str, subject: str | None, branch: str | None) -> GitEvent:
    """Return the event of a commit."""
    return COMMIT, {"id": commit_id, "subject": subject, "branch": branch}


def pull_request(url: str, number: int | None = None, repository: str | None = None) -> GitEvent:
    """Return the event of a pull request. What is not given is taken from the URL."""
    if parts := re.match(_PULL_REQUEST_URL, url):
        number, repository = number or int(parts[2]), repository or parts[1]
    return PULL_REQUEST, {"url": url, "number": number, "repository": repository}


def switches_branch(command: str) -> bool:
    """Return whether a command may check out another branch in the folder that it starts in."""
    return bool(_SWITCHES.search(command)) and not _LEAVES_FOLDER.search(command)


def branch_switched_to(output: str) -> str | None:
    """Return the last branch that git says it switched to."""
    return next(reversed(_SWITCHED.findall(output)), None)


def line_counts(diff_lines: Sequence[str]) -> dict[str, int]:
    """Return how many lines the hunks of a unified diff add and remove, as a span's data."""
    signs = [line[:1] for line in diff_lines]
    return {"lines_added": signs.count("+"), "lines_removed": signs.count("-")}
