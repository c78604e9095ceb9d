"""Which records belong to a scope, where a run has records in the folders of several.

A process that a run started may record to another scope, and its spans go with the run. But two
projects that use one `AFTERLOG_RUN` only share an id: each has roots of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from afterlog.model.records import StoredRecord
from afterlog.model.scopes import join_key
from afterlog.storage import pair_info
from afterlog.storage.pair_info import PairInfo


class RunPart:
    """The part of one run that is in a scope, or under one of that scope's roots."""

    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._parents: dict[str, str | None] = {}
        self._scopes_named: defaultdict[str, set[str]] = defaultdict(set)
        self._inside: set[str | None] = set()
        self._outside: set[str | None] = set()

    def add(self, record: StoredRecord, in_folder: bool) -> None:
        (self._inside if in_folder else self._outside).add(record.span)
        if record.span:
            self._parents[record.span] = record.parent or self._parents.get(record.span)
            if record.scope is not None:
                self._scopes_named[record.span].add(join_key(record.scope, record.project))

    def contains(self, record: StoredRecord) -> bool:
        """Return whether a record from another folder is in this part."""
        return record.span in self._spans

    @property
    def is_whole_run(self) -> bool:
        """Whether no span is left outside. Notes on a run go with it, wherever they are."""
        return bool(self._spans) and self._outside - {None} <= self._spans

    @cached_property
    def _spans(self) -> set[str]:
        children = defaultdict(list)
        for span, parent in self._parents.items():
            children[parent if parent in self._parents else None].append(span)
        spans = [root for root in children[None] if self._is_in_scope(root)]
        for span in spans:  # the list grows as it is read
            spans += children[span]
        return set(spans)

    def _is_in_scope(self, root: str) -> bool:
        return root in self._inside or self._scope in self._scopes_named.get(root, ())


def shared_runs(
    scope: str, folder: Sequence[PairInfo], others: Sequence[PairInfo], runs: Collection[str]
) -> dict[str, Callable[[StoredRecord], bool]]:
    """Return the runs that are not the scope's alone, each with a test for the scope's part."""
    parts = {run: RunPart(scope) for pair in others for run in pair.runs if run and run in runs}
    for pairs, in_folder in ((folder, True), (others, False)):
        for pair in pairs:
            if not parts.keys().isdisjoint(pair.runs):
                for record in pair_info.records(pair.path):
                    if part := parts.get(record.run or ""):
                        part.add(record, in_folder)
    return {run: part.contains for run, part in parts.items() if not part.is_whole_run}
