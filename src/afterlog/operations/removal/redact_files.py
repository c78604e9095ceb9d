"""`redact` on a store's files: which pairs change, and their new lines."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afterlog.importing import progress
from afterlog.importing.hooks.session_state import SessionState
from afterlog.importing.redaction import NewContent, Redactor
from afterlog.model.records import StoredRecord
from afterlog.model.scopes import join_key
from afterlog.model.times import from_datetime
from afterlog.operations.removal.masks import Masks
from afterlog.operations.removal.plan import (
    LINKED,
    Plan,
    all_pairs,
    carry_out,
    drop_index,
    preview,
    pushed_to,
    removal_lock,
    reporting_full_disk,
)
from afterlog.operations.removal.results import KeptPair, Redaction
from afterlog.storage import pair_info, paths, removal, rewrite, seals, state
from afterlog.storage.content_file import is_json
from afterlog.storage.lines import Line
from afterlog.storage.pair_info import PairInfo
from afterlog.storage.removed import removed_from
from afterlog.storage.rewrite import Edit, PairContents


def redact_store(store: Path, masks: Masks, dry_run: bool) -> Redaction:
    """Mask the store's files, and return what changed."""
    if masks.new_entries and not dry_run:
        paths.create(store)
    with removal_lock(store, dry_run=dry_run), reporting_full_disk("redact"):
        return _redact(store, masks, dry_run)


def _redact(store: Path, masks: Masks, dry_run: bool) -> Redaction:
    redactor = _FileRedactor(all_pairs(store), masks)
    result = Redaction(dry_run)
    if not dry_run:
        drop_index(store)
        state.append(store, masks.new_entries)  # from now on, no import stores these texts
        if state.unerased(store):
            result.leftovers = carry_out(store, Plan("redact", redactor.pairs, ()), dry_run).records
            redactor = _FileRedactor(all_pairs(store), masks)
    changed = [pair for pair in redactor.pairs if redactor.needs_change(pair)]
    result.kept = [KeptPair(redactor.name(pair), LINKED) for pair in changed if pair.linked]
    editors = {pair.path: partial(redactor.edit, pair) for pair in changed if not pair.linked}
    folders = redactor.new_folders(store)
    if dry_run:
        changes = preview(editors)
    else:
        try:
            changes = removal.replace(store, editors, {"by": "redact"})
            _rename_folders(store, folders)
        finally:
            drop_index(store)
        _redact_state(store, redactor)
    for name in changes.files:
        folder, _, file = name.partition("/")
        result.rewritten.append(f"{folders.get(folder, folder)}/{file}")
    result.runs, result.records = len(changes.runs), changes.records
    result.rules, result.renamed = dict(redactor.rules.most_common()), sorted(set(folders.values()))
    result.leftovers, result.resealed = result.leftovers + changes.leftovers, changes.sealed
    result.pushed = pushed_to(store, {run: redactor.began.get(run, 0) for run in changes.runs})
    return result


class _FileRedactor:
    """Reads every pair once, so that the maskers learn the secrets, and then edits each."""

    def __init__(self, pairs: list[PairInfo], masks: Masks) -> None:
        self.pairs, self.masks = pairs, masks
        self.rules: Counter[str] = Counter()
        self.began: dict[str, int] = {}
        self.scopes: dict[str, str] = {}
        counts = Counter(run for pair in pairs for run in pair.runs if run)
        self._runs_in_several_pairs = {run for run, count in counts.items() if count > 1}
        self._changed_runs: set[str | None] = set()
        self._to_edit: set[str] = set()
        self._long_scopes: dict[str, str] = {}
        for pair in pairs:
            for record in pair_info.records(pair.path):
                self._observe(pair, record)
        for pair in pairs:
            self._learn(pair)

    def needs_change(self, pair: PairInfo) -> bool:
        """Return whether to rewrite a pair. It may mention a secret recognised in another."""
        if pair.name in self._to_edit:
            return True
        if self._changed_runs.isdisjoint(self._runs_in_several_pairs.intersection(pair.runs)):
            return False
        with rewrite.read_pair(pair.path) as contents:
            return self._would_change(pair, contents, only=self._runs_in_several_pairs)

    def edit(self, pair: PairInfo, contents: PairContents) -> Edit:
        edit, content, fetch = Edit(), NewContent(), contents.content.fetch
        for run, indexes, records in _by_run(contents):
            redactor = self._redactor(run, pair)
            # Records that came since the first look may hold the first secret of their run.
            has_new_records = from_datetime(
                max(record.ts for _, record in records)
            ) > pair.runs.get(run, -1)
            if (run in self._changed_runs or has_new_records) and redactor.learn(records, fetch):
                new = redactor.redact(records, fetch, content, self.rules)
                edit.records.update({indexes[position]: text for position, text in new.items()})
        edit.unreadable = self._edit_unreadable(pair, contents)
        edit.content = content.lines
        return edit

    def new_folders(self, store: Path) -> dict[str, str]:
        """Return the new name of each scope folder whose name holds a secret."""
        folders = {}
        for folder in paths.scope_folders(store):
            key = self._long_scopes.get(folder) or paths.folder_scope(folder)
            if (masked := self.masks.redactor(None, key).value(key)) != key:
                folders[folder] = paths.scope_folder(masked)
        return folders

    def name(self, pair: PairInfo) -> str:
        """Return the pair's name, masked."""
        return str(self.masks.redactor(None, pair.scope).value(pair.name))

    def _observe(self, pair: PairInfo, record: StoredRecord) -> None:
        self.masks.observe(record)
        if record.run:
            self.began.setdefault(record.run, from_datetime(record.ts))
            self.scopes.setdefault(record.run, pair.scope)
        if record.scope is not None:  # a long scope is cut in its folder's name
            key = join_key(record.scope, record.project)
            if len(key) > len(pair.scope) and paths.scope_folder(key) == pair.path.parent.name:
                self._long_scopes[pair.path.parent.name] = key

    def _learn(self, pair: PairInfo) -> None:
        with rewrite.read_pair(pair.path) as contents:
            changes = self._would_change(pair, contents)
            if changes or self._edit_unreadable(pair, contents) or rewrite.leftovers(contents):
                self._to_edit.add(pair.name)

    def _would_change(
        self, pair: PairInfo, contents: PairContents, only: set[str] | None = None
    ) -> bool:
        fetch = contents.content.fetch
        changed = {
            run
            for run, _, records in _by_run(contents)
            if (only is None or run in only) and self._redactor(run, pair).learn(records, fetch)
        }
        self._changed_runs |= changed
        return bool(changed)

    def _edit_unreadable(self, pair: PairInfo, contents: PairContents) -> dict[int, bytes | None]:
        """Mask unreadable lines, and drop torn ones, which may end in half a secret."""
        changes: dict[int, bytes | None] = {}
        for index, text in enumerate(contents.unreadable):
            try:
                value = msgspec.json.decode(text) if is_json(text) else None
                masked = self._redactor(None, pair).value(value)
            except (ValueError, RecursionError):
                value = masked = None
            if value is None or (masked != value and b'"$afterlog"' in text):
                changes[index] = None
            elif masked != value:
                changes[index] = msgspec.json.encode(masked)
        return changes

    def _redactor(self, run: str | None, pair: PairInfo) -> Redactor:
        return self.masks.redactor(run, pair.scope)


def _by_run(contents: PairContents) -> Iterator[tuple[str | None, list[int], list[Line]]]:
    """Yield each run's id, and the positions and lines of its records in the pair."""
    indexes = defaultdict(list)
    for index, (_, record) in enumerate(contents.records):
        if not seals.is_own(record, seals.REWRITTEN):
            indexes[record.run].append(index)
    for run, run_indexes in indexes.items():
        yield run, run_indexes, [contents.records[index] for index in run_indexes]


def _rename_folders(store: Path, folders: dict[str, str]) -> None:
    pairs = [events for events in paths.pairs(store) if events.parent.name in folders]
    for events in removal.retire(pairs).values():
        removal.move(store, events, folders[events.parent.name])
    for folder in folders:
        removal.remove_if_empty(store / paths.TRACES / folder)


def _redact_state(store: Path, redactor: _FileRedactor) -> None:
    """Mask what import and the hooks keep about sessions: even ids and paths may be secret."""
    mask = redactor.masks.redactor(None, "").value
    # A later import may not have the variables whose values were masked just now.
    values = [
        value for name in redactor.rules if (value := os.environ.get(name)) and mask(value) != value
    ]
    state.append(store, removed_from(store).texts.entries_for(values))
    progress.forget_bookmarks(store, lambda saved: mask(saved) != saved)
    removals = list(state.read(store, state.Pruned))
    masked = [replace(entry, scope=mask(entry.scope)) for entry in removals]
    if masked != removals:
        state.replace(store, state.Pruned, masked)
    for run, scope in redactor.scopes.items():
        SessionState(run).hide_project(redactor.masks.redactor(run, scope).value)
