"""What a run changed: its files, commits and pull requests."""

from typing import Any

from msgspec import Struct

from afterlog.analysis.edits import Edit, is_absolute
from afterlog.analysis.failures import is_replay
from afterlog.model.catalog import COMMIT, PULL_REQUEST
from afterlog.model.json_output import JsonStruct
from afterlog.model.trace import Trace
from afterlog.model.values import text_of

_SHORT_COMMIT = 7


class ChangedFile(Struct):
    """The sums of a file's edits, and the ids of the `spans` that made them.

    `added` and `removed` are None if no edit shows them, and `lower_bound` says that some do not.
    `deleted` says that the last edit removed the file.
    """

    path: str
    added: int | None = None
    removed: int | None = None
    lower_bound: bool = False
    deleted: bool = False
    spans: list[str] = []


class Commit(Struct):
    """A commit, and the step that made it."""

    id: str
    subject: str | None
    branch: str | None
    span: str | None


class PullRequest(Struct):
    """A pull request that the run opened, or that its agent linked to it."""

    url: str
    number: int | None
    repository: str | None
    span: str | None


class Changes(JsonStruct):
    """`files` are sorted by path, with those outside the run's folder last."""

    json_extra = ("added", "removed")

    run: str
    files: list[ChangedFile]
    commits: list[Commit]
    pull_requests: list[PullRequest]

    @property
    def added(self) -> int:
        """The lines added in all files, as far as they are known."""
        return sum(file.added or 0 for file in self.files)

    @property
    def removed(self) -> int:
        """The same for lines removed."""
        return sum(file.removed or 0 for file in self.files)


def find_changes(trace: Trace, edits: dict[str, list[Edit]]) -> Changes:
    """Add up a run's edits, given by span id, and list its commits and pull requests."""
    commits: dict[str, Commit] = {}
    pull_requests: dict[str, PullRequest] = {}
    for event in trace.events:
        span, data = trace.by_id.get(event.span or ""), event.data
        if span and is_replay(span):  # a fork's copy of what its parent did
            continue
        if event.type == COMMIT and (commit := _text(data, "id")):
            made = Commit(commit, _text(data, "subject"), _text(data, "branch"), event.span)
            commits.setdefault(commit[:_SHORT_COMMIT], made)
        elif event.type == PULL_REQUEST and (url := _text(data, "url")):
            number = data["number"] if type(data.get("number")) is int else None
            opened = PullRequest(url, number, _text(data, "repository"), event.span)
            pull_requests.setdefault(url, opened)
    files = changed_files(trace, edits)
    return Changes(trace.run.id, files, list(commits.values()), list(pull_requests.values()))


def changed_files(trace: Trace, edits: dict[str, list[Edit]]) -> list[ChangedFile]:
    """Return the sums of each file's edits. Those that a fork copied are left out."""
    files: dict[str, ChangedFile] = {}
    for span in sorted(map(trace.by_id.__getitem__, edits), key=lambda span: span.start_us):
        for edit in edits[span.id] if not is_replay(span) else ():
            file = files.setdefault(edit.path, ChangedFile(edit.path))
            hides_old_text = edit.replaces_file and bool(file.spans)
            file.lower_bound |= hides_old_text or None in (edit.added, edit.removed)
            file.added, file.removed = (
                _sum(file.added, edit.added),
                _sum(file.removed, edit.removed),
            )
            file.deleted = edit.deletes_file
            if span.id not in file.spans[-1:]:
                file.spans.append(span.id)
    return sorted(files.values(), key=lambda file: (is_absolute(file.path), file.path))


def _sum(total: int | None, more: int | None) -> int | None:
    return total if more is None else (total or 0) + more


def _text(data: dict[str, Any], key: str) -> str | None:
    return text_of(data[key]) if data.get(key) else None
