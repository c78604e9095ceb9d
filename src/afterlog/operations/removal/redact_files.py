"""`redact` on a store's files: which pairs change, and their new lines."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from afterlog.importing import progress
from afterlog.importing.hooks.scratch import Scratch
from afterlog.importing.redaction import NewContent, Redactor
from afterlog.model.records import StoredRecord
from afterlog.model.scopes import join_key
from afterlog.model.times import from_datetime
from afterlog.operations.removal import plan as removing
from afterlog.operations.removal.masks import Masks
from afterlog.operations.removal.plan import Plan
from afterlog.operations.removal.results import Kept, Redaction
from afterlog.storage import pair_info, paths, removal, rewrite, seals, state
from afterlog.storage.content_file import is_json
from afterlog.storage.lines import Line
from afterlog.storage.pair_info import PairInfo
from afterlog.storage.removed import removed_from
from afterlog.storage.rewrite import Contents, Edit


def redact_store(store: Path, masks: Masks, dry_run: bool) -> Redaction:
    if masks.new_entries and not dry_run:
        paths.create(store)
    with removing.exclusive(store, dry_run=dry_run), removing.room_needed("redact"):
        return _redact(store, masks, dry_run)


def _redact(store: Path, masks: Masks, dry_run: bool) -> Redaction:
    job = _Job(removing.all_pairs(store), masks)
    result = Redaction(dry_run)
    if not dry_run:
        removing.drop_index(store)
        state.append(store, masks.new_entries)  # from now on, no import stores these texts
        if state.unerased(store):
            result.leftovers = removing.remove(
                store, Plan("redact", job.pairs, ()), dry_run
            ).records
            job = _Job(removing.all_pairs(store), masks)
    changed = [pair for pair in job.pairs if job.needs_change(pair)]
    result.kept = [Kept(job.name(pair), removing.LINKED) for pair in changed if pair.linked]
    editors = {pair.path: partial(job.edit, pair) for pair in changed if not pair.linked}
    folders = job.new_folders(store)
    if dry_run:
        changes = removing.preview(editors)
    else:
        try:
            changes = removal.replace(store, editors, {"by": "redact"})
            _rename_folders(store, folders)
        finally:
            removing.drop_index(store)
        _redact_state(store, job)
    for name in changes.files:
        folder, _, file = name.partition("/")
        result.rewritten.append(f"{folders.get(folder, folder)}/{file}")
    result.runs, result.records = len(changes.runs), changes.records
    result.rules, result.renamed = dict(job.rules.most_common()), sorted(set(folders.values()))
    result.leftovers, result.resealed = result.leftovers + changes.leftovers, changes.sealed
    result.pushed = removing.pushed_to(store, {run: job.began.get(run, 0) for run in changes.runs})
    return result


class _Job:
    """The first look at every pair, in which the maskers learn, and then each pair's edit."""

    def __init__(self, pairs: list[PairInfo], masks: Masks) -> None:
        self.pairs, self.masks = pairs, masks
        self.rules: Counter[str] = Counter()
        self.began: dict[str, int] = {}
        self.scopes: dict[str, str] = {}
        counts = Counter(run for pair in pairs for run in pair.runs if run)
        self._spread = {run for run, count in counts.items() if count > 1}
        self._changed: set[str | None] = set()
        self._to_edit: set[str] = set()
        self._long_scopes: dict[str, str] = {}
        for pair in pairs:
            for record in pair_info.records(pair.path):
                self._note(pair, record)
        for pair in pairs:
            self._learn(pair)

    def needs_change(self, pair: PairInfo) -> bool:
        """A secret that was recognised in one pair may be mentioned in another."""
        if pair.name in self._to_edit:
            return True
        if self._changed.isdisjoint(self._spread.intersection(pair.runs)):
            return False
        with rewrite.opened(pair.path) as contents:
            return self._would_change(pair, contents, only=self._spread)

    def edit(self, pair: PairInfo, contents: Contents) -> Edit:
        edit, content, fetch = Edit(), NewContent(), contents.content.fetch
        for run, indexes, records in _by_run(contents):
            redactor = self._redactor(run, pair)
            # Records that came since the first look may hold the first secret of their run.
            fresh = from_datetime(max(record.ts for _, record in records)) > pair.runs.get(run, -1)
            if (run in self._changed or fresh) and redactor.learn(records, fetch):
                new = redactor.redact(records, fetch, content, self.rules)
                edit.records.update({indexes[at]: text for at, text in new.items()})
        edit.unreadable = self._unreadable(pair, contents)
        edit.content = content.lines
        return edit

    def new_folders(self, store: Path) -> dict[str, str]:
        """The new name of each scope folder whose name holds a secret."""
        folders = {}
        for folder in paths.scope_folders(store):
            key = self._long_scopes.get(folder) or paths.folder_scope(folder)
            if (masked := self.masks.redactor(None, key).value(key)) != key:
                folders[folder] = paths.scope_folder(masked)
        return folders

    def name(self, pair: PairInfo) -> str:
        return str(self.masks.redactor(None, pair.scope).value(pair.name))

    def _note(self, pair: PairInfo, record: StoredRecord) -> None:
        self.masks.note(record)
        if record.run:
            self.began.setdefault(record.run, from_datetime(record.ts))
            self.scopes.setdefault(record.run, pair.scope)
        if record.scope is not None:  # a long scope is cut in its folder's name
            key = join_key(record.scope, record.project)
            if len(key) > len(pair.scope) and paths.scope_folder(key) == pair.path.parent.name:
                self._long_scopes[pair.path.parent.name] = key

    def _learn(self, pair: PairInfo) -> None:
        with rewrite.opened(pair.path) as contents:
            changes = self._would_change(pair, contents)
            if changes or self._unreadable(pair, contents) or rewrite.leftovers(contents):
                self._to_edit.add(pair.name)

    def _would_change(
        self, pair: PairInfo, contents: Contents, only: set[str] | None = None
    ) -> bool:
        fetch = contents.content.fetch
        changed = {
            run
            for run, _, records in _by_run(contents)
            if (only is None or run in only) and self._redactor(run, pair).learn(records, fetch)
        }
        self._changed |= changed
        return bool(changed)

    def _unreadable(self, pair: PairInfo, contents: Contents) -> dict[int, bytes | None]:
        """A torn line may end in half a secret, which no rule knows. A whole one is masked."""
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


def _by_run(contents: Contents) -> Iterator[tuple[str | None, list[int], list[Line]]]:
    indexes = defaultdict(list)
    for index, (_, record) in enumerate(contents.records):
        if not seals.is_own(record, seals.REWRITTEN):
            indexes[record.run].append(index)
    for run, own in indexes.items():
        yield run, own, [contents.records[index] for index in own]


def _rename_folders(store: Path, folders: dict[str, str]) -> None:
    pairs = [events for events in paths.pairs(store) if events.parent.name in folders]
    for events in removal.retire(pairs).values():
        removal.move(store, events, folders[events.parent.name])
    for folder in folders:
        removal.remove_if_empty(store / paths.TRACES / folder)


def _redact_state(store: Path, job: _Job) -> None:
    """What import and the hooks keep about a session is ids and paths, but those may be secret."""
    mask = job.masks.redactor(None, "").value
    # A later import may not have the variables whose values were masked just now.
    values = [
        value for name in job.rules if (value := os.environ.get(name)) and mask(value) != value
    ]
    state.append(store, removed_from(store).texts.entries_for(values))
    progress.forget_bookmarks(store, lambda saved: mask(saved) != saved)
    removals = list(state.read(store, state.Pruned))
    masked = [replace(entry, scope=mask(entry.scope)) for entry in removals]
    if masked != removals:
        state.replace(store, state.Pruned, masked)
    for run, scope in job.scopes.items():
        Scratch(run).hide_project(job.masks.redactor(run, scope).value)
