"""Writing imported records to the right files, with the right privacy settings."""

from collections.abc import Container, Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from afterlog.config.projects import is_local, main_folder, project_scope
from afterlog.config.settings import STORE_NAME, Privacy, Settings
from afterlog.formats.base import RunLocation
from afterlog.importing.projects import project_files, with_files
from afterlog.model.records import START, Record
from afterlog.model.scopes import split_key
from afterlog.model.times import format_timestamp, now, parse_timestamp
from afterlog.storage import state
from afterlog.storage.json_values import is_plain, to_json_value
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.removed import Removed, removed_from
from afterlog.storage.state import Pruned
from afterlog.storage.writer import stem_for, writer_for

if TYPE_CHECKING:
    from afterlog.importing.reimport import Reimport


class Restore(NamedTuple):
    """Which removed or lost runs an import may bring back. By default, none.

    Attributes:
        pruned: Restore the runs that `prune` removed.
        deleted: Also restore those that the user deleted.
        stored: The runs that the store has. Set only when a file that was already imported is read
            again just to restore runs.
    """

    pruned: bool = False
    deleted: bool = False
    stored: Container[str] | None = None

    def undoes(self, entry: Pruned) -> bool:
        """Return whether this removal is to be undone."""
        return self.deleted or (self.pruned and entry.by == "prune")

    def includes(self, run: str | None, removed: Removed) -> bool:
        """Return whether the run's records should be considered at all."""
        if self.stored is None:
            return True
        if entry := removed.runs.get((run or "", None)):
            return self.undoes(entry)
        return run is not None and run not in self.stored


EVERYTHING = Restore(pruned=True, deleted=True)


class _Destination(NamedTuple):
    scope: str
    privacy: Privacy
    stem: str | None = None


class SourceRuns:
    """Collects what happens to one source's runs while they are written.

    Attributes:
        restore: Which removed runs to bring back.
        scope: The scope of the records being written.
        seen: All the source's runs, in order.
        runs: Those that gained a record.
        left_out: Those with records that were not stored, because the user had removed them.
        restored: The removals that were undone.
    """

    def __init__(self, restore: Restore) -> None:
        self.restore = restore
        self.scope = ""
        self.seen: dict[str, None] = {}
        self.runs: set[str] = set()
        self.left_out: set[str] = set()
        self.restored: set[Pruned] = set()


class ImportWriter:
    """Stores records, each session with the privacy settings of the project that it began in.

    Args:
        settings: The store, and the default scope and privacy settings.
        scope: Overrides the scope that each source names.
        named: The user named the sources, so the working folder's settings also apply to them.
        reimport: Set when sources are read again, to replace what was stored.
    """

    def __init__(
        self,
        settings: Settings,
        scope: str | None = None,
        *,
        named: bool = True,
        reimport: "Reimport | None" = None,
    ) -> None:
        self.store = settings.store
        self.removed = removed_from(settings.store)
        self._settings, self._scope, self.reimport = settings, scope, reimport
        self._privacy = settings.privacy()
        self._own_files = settings.mask_files if named or self._is_project_store() else ()
        self._projects: dict[tuple[str, str | None], _Destination] = {}

    def is_own(self, location: RunLocation) -> bool:
        """Return whether a session belongs in this store. A project's takes only that project's."""
        if not self._is_project_store():
            return True
        folder, project = location.folder or "", self.store.parent.resolve()
        return is_local(folder) and any(
            Path(path).resolve().is_relative_to(project)
            for path in (folder, main_folder(folder, location.branch))
        )

    def privacy_at(self, location: RunLocation) -> Privacy:
        """Return a session's privacy settings. Raise ConfigError if they cannot be read."""
        return self._destination_for(location).privacy

    def is_deleted(self, source_runs: SourceRuns, run: str, at_us: int) -> bool:
        """Return whether the run's records from this time were removed and must stay removed."""
        entries = self.removed.entries(run, source_runs.scope) if self.removed.runs else ()
        return any(
            entry.covers(at_us) and not source_runs.restore.undoes(entry) for entry in entries
        )

    def write(
        self, items: Iterable[RunLocation | Record], source_runs: SourceRuns | None = None
    ) -> set[str]:
        """Store the records, and return the IDs of the runs that gained any.

        Raises:
            ConfigError: The settings of a session's project cannot be read.
            OSError: The store cannot be written.
        """
        source_runs = source_runs or SourceRuns(Restore())
        for destination, group in groupby(
            self._with_destinations(items, source_runs), itemgetter(0)
        ):
            writer_for(self.store, *destination).write_all(map(itemgetter(1), group))
        state.append(
            self.store,
            (Pruned(entry.run, 0, "", True, entry.scope) for entry in source_runs.restored),
        )
        return source_runs.runs

    def _is_project_store(self) -> bool:
        return self.store.name == STORE_NAME and self.store.parent != Path.home()

    def _with_destinations(
        self, items: Iterable[RunLocation | Record], source_runs: SourceRuns
    ) -> Iterator[tuple[_Destination, Record]]:
        """Yield each record that should be stored, ready to write, with its destination."""
        destination, began = self._destination_for(RunLocation(now())), None
        layout, run, texts = self._settings.layout, None, self.removed.texts
        for item in items:
            if isinstance(item, RunLocation):
                run, began = None, format_timestamp(item.began_us)
                scope, privacy, _ = self._destination_for(item)
                source_runs.scope = texts.mask(scope)
                destination = _Destination(
                    source_runs.scope, privacy, stem_for(layout, None, began)
                )
                continue
            if item.run != run:
                run = item.run
                destination = destination._replace(stem=stem_for(layout, run, began))
                source_runs.seen.update({run: None} if run else {})
            if not self._should_store(item, source_runs):
                continue
            if item.type == START and not item.parent and (item.scope is None or self._scope):
                item.scope, item.project = split_key(destination.scope)
            needs_whole_lists = texts or self.reimport  # both look inside each `SharedList`
            if item.data and (needs_whole_lists or not is_plain(item.data)):
                item.data = {key: to_json_value(value) for key, value in item.data.items()}
            if texts:
                item = texts.mask_record(item)
            if self.reimport and not self.reimport.is_new(item, destination.privacy):
                continue
            if run:
                source_runs.runs.add(run)
            yield destination, item

    def _should_store(self, record: Record, source_runs: SourceRuns) -> bool:
        """Return whether to store a record, and note any removal that this respects or undoes."""
        run = record.run
        if not source_runs.restore.includes(run, self.removed):
            return False
        if not (
            run and self.removed.runs and (entries := self.removed.entries(run, source_runs.scope))
        ):
            return True
        if self.is_deleted(source_runs, run, parse_timestamp(record.ts)):
            source_runs.left_out.add(run)
            return False
        source_runs.restored.update(filter(source_runs.restore.undoes, entries))
        return True

    def _destination_for(self, location: RunLocation) -> _Destination:
        """Return the scope and privacy settings for a location, cached by folder."""
        folder, given_scope = location.folder, self._scope or location.scope
        if not folder:
            return _Destination(given_scope or self._settings.scope, self._privacy)
        if (place := (folder, location.branch)) not in self._projects:
            files, privacy = project_files(*place), self._privacy
            if files is not None:
                privacy = with_files(self._settings, self._own_files, files).privacy()
            key = project_scope(*place)
            self._projects[place] = _Destination(masker_for(privacy).scope(key, folder), privacy)
        scope, privacy, _ = self._projects[place]
        return _Destination(given_scope or scope, privacy)
