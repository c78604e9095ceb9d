"""The values of a run that conditions match, and that runs are grouped by."""

from collections.abc import Iterable

from afterlog.model.records import StoredRecord
from afterlog.model.rows import Run

MAIN_FIELDS = ("name", "model", "agent")
"""The fields of a run that serve as labels, unless it has a label of the same name."""


def run_commits(records: Iterable[StoredRecord]) -> tuple[str, ...]:
    """Return the ids of the git commits that a run made, sorted."""
    ids = (
        record.data.get("id") for record in records if record.type == "git.commit" and record.data
    )
    return tuple(sorted({commit for commit in ids if commit and type(commit) is str}))


def main_values(run: Run) -> dict[str, str]:
    """Return what a run can be grouped by: its labels, and else its name, model and first agent."""
    return {key: value for key in MAIN_FIELDS if (value := getattr(run, key))} | run.labels


def other_values(run: Run) -> dict[str, tuple[str, ...]]:
    """Return what a condition on each of these keys matches, besides the run's main value."""
    return {"agent": run.agents, "branch": run.branches, "commit": run.commits}
