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
_HERE_DOCUMENT_SUBJECT = r"""<<-?\s*['"]?\w+['"]?[^\n]*\n(?P<first>[^\n]+)"""
_QUOTED_SUBJECT = r"""-[a-z]*m\s*(?:"(?!\$\()(?P<double>[^"\n]+)|'(?P<single>[^'\n]+))"""
_GIT_COMMIT = r"\bgit\b[^\n|;&]{0,300}? commit\b[^\n]{0,300}?"
_SUBJECT = f"{_GIT_COMMIT}(?:{_HERE_DOCUMENT_SUBJECT}|{_QUOTED_SUBJECT})"
_LOGGED_COMMIT = r"(?m)^(?:\[\S+ )?([0-9a-f]{7,40})\]? (?:\((?:HEAD|tag:|origin/)[^()\n]*\) )?(.+)"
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


def commit_subjects(command: str) -> list[str]:
    """Return the subject of each commit that a command makes, where it spells that."""
    matches = re.finditer(_SUBJECT, command) if " commit" in command else ()
    return [(match["first"] or match["double"] or match["single"]).strip() for match in matches]


def logged_commits(output: str) -> list[tuple[str, str]]:
    """Return the id and the subject in each line like those of `git log --oneline`."""
    return [(found[1], found[2].strip()) for found in re.finditer(_LOGGED_COMMIT, output)]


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
