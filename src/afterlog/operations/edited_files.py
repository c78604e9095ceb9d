"""The edits of a run, and the runs that edited a file, for `--where file=PATH`."""

import os
import posixpath

from afterlog.analysis.changes import changed_files
from afterlog.analysis.edits import Edit, edits_by_span, is_absolute, is_same_file, normalize_path
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms import symptom_settings
from afterlog.config.projects import main_folder
from afterlog.index.base import without_times
from afterlog.model.conditions import Condition
from afterlog.model.errors import UsageError
from afterlog.model.phrase import Phrase
from afterlog.model.rows import Run, RunFilter
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.run_lookup import load_runs
from afterlog.operations.summaries import cached_summaries
from afterlog.operations.traces import load_trace, value_resolver


def load_edits(context: StoreContext, trace: Trace) -> dict[str, list[Edit]]:
    """Return a run's edits by span id, including those of the edit tools that the user names."""
    return edits_by_span(trace, Roles(symptom_settings(context.settings), value_resolver(context)))


def runs_by_file(context: StoreContext, where: RunFilter, condition: Condition) -> tuple[str, ...]:
    """Return the ids of the matching runs that edited a file or, with `!=`, that did not.

    Raises UsageError if the condition has another operator, or no path.
    """
    if condition.is_ordering or not condition.value:
        raise UsageError("A condition on `file` is file=PATH or file!=PATH.")
    editing = _runs_that_edited(context, without_times(where), condition.value)
    if not condition.is_negated:
        return tuple(editing)
    pages = context.index.run_batches(where)
    return tuple(run.id for page in pages for run in page if run.id not in editing)


def _runs_that_edited(context: StoreContext, where: RunFilter, given: str) -> set[str]:
    """Search for the file's name, and then read the runs that mention it."""
    path = normalize_path(os.path.expanduser(given))
    if given.startswith(("./", "../")):
        path = os.path.abspath(path)
    wanted = {path, main_folder(os.path.realpath(path))} if os.path.isabs(path) else {path}
    lines = context.index.search_candidates(Phrase(posixpath.basename(path) or path), where)
    mentioning = tuple({record.run for _, record in lines if record.run})
    runs = load_runs(context, RunFilter(runs=mentioning), priced=False)
    settings = symptom_settings(context.settings)
    roles = Roles(settings, value_resolver(context))
    files = cached_summaries(
        context.index,
        [[run] for run in runs],
        lambda group: _edited_files(context, group[0], roles),
        kind="edited files",
        result_type=list[str],
        settings=settings,
    )
    return {
        run.id
        for run, edited in zip(runs, files, strict=True)
        if any(is_same_file(file, form) for file in edited for form in wanted)
    }


def _edited_files(context: StoreContext, run: Run, roles: Roles) -> list[str]:
    """Return the paths that a run edited. One in a worktree is also given in the main checkout."""
    trace = load_trace(context, run)
    paths = [file.path for file in changed_files(trace, edits_by_span(trace, roles))]
    if not (folder := trace.root.label("cwd")):
        return paths
    starts = {folder, main_folder(folder, trace.root.label("branch"))}
    return [
        path if is_absolute(path) else normalize_path(f"{start}/{path}")
        for path in paths
        for start in sorted(starts)
    ]
