"""Putting a source's records into the right pair of files."""

from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from afterlog.config.settings import STORE_NAME, Privacy, Settings, project_scope
from afterlog.formats.base import RunLocation
from afterlog.importing.projects import is_local, project_files, with_files
from afterlog.model.lists import SharedList
from afterlog.model.records import START, Record
from afterlog.model.scopes import project_key, split_key
from afterlog.model.times import format_timestamp, now, parse_timestamp
from afterlog.storage import state
from afterlog.storage.json_values import MAX_DEPTH, MAX_ITEMS, to_json_fields
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.removed import Removed, removed_from
from afterlog.storage.state import Pruned
from afterlog.storage.writer import stem_for, writer_for

if TYPE_CHECKING:
    from afterlog.importing.rereading import Rereading

_NUMBERS = (int, bool, float)


class Restore(NamedTuple):
    """By default, none.

    pruned: Restore the runs that `prune` removed.
    deleted: Restore those that were removed on purpose, too.
    stored: Set when a file that was already imported is read only for the runs to restore.
        These are the runs that the store has.
    """

    pruned: bool = False
    deleted: bool = False
    stored: Container[str] | None = None

    def lifts(self, entry: Pruned) -> bool:
        return self.deleted or (self.pruned and entry.by == "prune")

    def wants(self, run: str | None, removed: Removed) -> bool:
        """Whether to look at this run's records at all."""
        if self.stored is None:
            return True
        if entry := removed.runs.get((run or "", None)):
            return self.lifts(entry)
        return run is not None and run not in self.stored


EVERYTHING = Restore(pruned=True, deleted=True)


class _Address(NamedTuple):
    scope: str
    privacy: Privacy
    stem: str | None = None


class Filed:
    """What became of one source's runs.

    seen: All its runs, in order. `runs` has those that gained a record.
    left_out: Those of which some records were not stored, because the user had removed them.
    """

    def __init__(self, restore: Restore) -> None:
        self.restore = restore
        self.scope = ""
        self.seen: dict[str, None] = {}
        self.runs: set[str] = set()
        self.left_out: set[str] = set()
        self.restored: set[Pruned] = set()


class ImportWriter:
    """Each session gets the privacy settings of the project that it began in.

    scope: Takes the place of the one that each source names.
    named: The user named the sources, so the working folder's settings apply to them too.
    rereading: For `import --again`.
    """

    def __init__(
        self,
        settings: Settings,
        scope: str | None = None,
        *,
        named: bool = True,
        rereading: "Rereading | None" = None,
    ) -> None:
        self.store = settings.store
        self.removed = removed_from(settings.store)
        self._settings, self._scope, self._rereading = settings, scope, rereading
        self._privacy = settings.privacy()
        self._own_files = settings.files if named or self._is_a_projects() else ()
        self._projects: dict[str, _Address] = {}

    def is_own(self, place: RunLocation) -> bool:
        """Whether a session belongs here. A project's store is for that project's alone."""
        if not self._is_a_projects():
            return True
        folder, project = place.folder or "", self.store.parent.resolve()
        return is_local(folder) and Path(folder).resolve().is_relative_to(project)

    def is_deleted(self, filed: Filed, run: str, at_us: int) -> bool:
        """Whether what the run held at this time was removed, and is to stay so."""
        entries = self.removed.entries(run, filed.scope) if self.removed.runs else ()
        return any(entry.covers(at_us) and not filed.restore.lifts(entry) for entry in entries)

    def write(self, items: Iterable[RunLocation | Record], filed: Filed | None = None) -> set[str]:
        """Store the records, and return the runs that they are in.

        Raises ConfigError if the settings of a session's project cannot be read.
        """
        filed = filed or Filed(Restore())
        for address, group in groupby(self._addressed(items, filed), itemgetter(0)):
            writer_for(self.store, *address).write_all(map(itemgetter(1), group))
        state.append(self.store, (Pruned(e.run, 0, "", True, e.scope) for e in filed.restored))
        return filed.runs

    def _is_a_projects(self) -> bool:
        return self.store.name == STORE_NAME and self.store.parent != Path.home()

    def _addressed(
        self, items: Iterable[RunLocation | Record], filed: Filed
    ) -> Iterator[tuple[_Address, Record]]:
        address, began = self._address_of(RunLocation(now())), None
        layout, run, texts = self._settings.layout, None, self.removed.texts
        for item in items:
            if isinstance(item, RunLocation):
                run, began = None, format_timestamp(item.began_us)
                scope, privacy, _ = self._address_of(item)
                filed.scope = texts.mask(scope)
                address = _Address(filed.scope, privacy, stem_for(layout, None, began))
                continue
            if item.run != run:
                run = item.run
                address = address._replace(stem=stem_for(layout, run, began))
                filed.seen.update({run: None} if run else {})
            if not self._admits(item, filed):
                continue
            if item.type == START and not item.parent and (item.scope is None or self._scope):
                item.scope, item.project = split_key(address.scope)
            compared = texts or self._rereading  # these need each `SharedList` whole
            if item.data and (compared or _plain_size(item.data.values(), MAX_DEPTH) > MAX_ITEMS):
                item.data = to_json_fields(item.data)
            if texts:
                item = texts.mask_record(item)
            if self._rereading and not self._rereading.is_new(item, address.privacy):
                continue
            if run:
                filed.runs.add(run)
            yield address, item

    def _admits(self, record: Record, filed: Filed) -> bool:
        run = record.run
        if not filed.restore.wants(run, self.removed):
            return False
        if not (run and self.removed.runs and (entries := self.removed.entries(run, filed.scope))):
            return True
        if self.is_deleted(filed, run, parse_timestamp(record.ts)):
            filed.left_out.add(run)
            return False
        filed.restored.update(filter(filed.restore.lifts, entries))
        return True

    def _address_of(self, place: RunLocation) -> _Address:
        folder, named = place.folder, self._scope or place.scope
        if not folder:
            return _Address(named or self._settings.scope, self._privacy)
        if folder not in self._projects:
            files, privacy = project_files(folder), self._privacy
            if files is not None:
                privacy = with_files(self._settings, self._own_files, files).privacy()
            key = project_scope(Path(folder)) if is_local(folder) else project_key(folder)
            self._projects[folder] = _Address(masker_for(privacy).scope(key, folder), privacy)
        scope, privacy, _ = self._projects[folder]
        return _Address(named or scope, privacy)


def _plain_size(values: Iterable[Any], depth: int) -> float:
    """Infinite for values that need converting. Parsed JSON seldom does, and a copy is slow."""
    size: float = 0
    for value in values:
        kind = type(value)
        if kind is str:
            size += len(value) + 1
        elif kind is dict and depth:
            size += len("".join(value)) + 1 + _plain_size(value.values(), depth - 1)
        elif kind is list and depth:
            size += 1 + _plain_size(value, depth - 1)
        elif value is None or kind is SharedList or (kind in _NUMBERS and -(2**63) < value < 2**63):
            size += 1
        else:
            return inf
    return size
