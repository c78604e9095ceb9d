"""The import itself: find the files that changed, and read what is new in each."""

import os
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress

from afterlog.config.settings import Settings
from afterlog.formats.source import Bookmark
from afterlog.importing import find, progress, registry
from afterlog.importing.batch import Job, Share, cause, import_batch, shares_of
from afterlog.importing.find import Candidate, Paths
from afterlog.importing.parts import split_databases
from afterlog.importing.progress import WORKTREES_JOINED, Progress
from afterlog.importing.result import ImportResult, Problem
from afterlog.importing.writer import EVERYTHING, ImportWriter, Restore
from afterlog.storage import state
from afterlog.storage.lock import locked
from afterlog.storage.paths import TRACES
from afterlog.storage.removed import removed_from

OnProgress = Callable[[int, int], None]
"""Called with the bytes that are done and the bytes in all."""

_MEANWHILE_INTERVAL_BYTES = 45_000_000
_MIN_POLL_SECONDS = 0.25
_IDLE_CPU_FRACTION = 0.005


class Importer:
    """Imports files into a store.

    Args:
        settings: The store, and the default scope and privacy settings.
        scope: Overrides the scope that each source names.
        meanwhile: Called now and then while worker processes do a large import.
        stored: Returns the IDs of the store's runs. Without it, as in a hook, only what is new is
            imported: naming a file restores nothing, and no stored run is brought up to date.
    """

    def __init__(
        self,
        settings: Settings,
        scope: str | None = None,
        meanwhile: Callable[[], None] = lambda: None,
        stored: Callable[[], Container[str]] | None = None,
    ) -> None:
        self._stored = stored
        self._meanwhile = meanwhile
        self._settings = settings
        self._scope = scope

    def run(
        self,
        paths: Paths = (),
        on_progress: OnProgress | None = None,
        *,
        again: bool = False,
        restore: bool = True,
    ) -> ImportResult:
        """Import files and folders, and return what was done.

        Args:
            paths: What to import. Defaults to the coding agents' transcripts.
            on_progress: Called now and then with the bytes done and the total.
            again: Read each file from its start, and replace what was stored from it.
            restore: Bring back the runs of a named file that were pruned or lost.

        Raises:
            OSError: The store cannot be written. A bad source is only reported in the result.
        """
        store, result, only_own = self._settings.store, ImportResult(), not paths
        on_progress = on_progress or _ignore_progress

        def unreadable(error: OSError) -> None:
            result.problems.append(Problem(error.filename, cause(error)))

        files = list(split_databases(find.find_files(paths, store, unreadable)))
        if not (files or (store / TRACES).is_dir()):
            return result
        if again or not (restore and self._stored):
            files = [file._replace(restorable=False) for file in files]
        with locked(store, "import"):
            saved = progress.load(store)
            if self._stored and WORKTREES_JOINED.source not in saved:
                self._join_worktrees()
            saved = {} if again else saved
            reimport = None
            jobs = list(_jobs_for_changed_files(files, saved, result, only_own))
            read, outdated = {job.file.id for job in jobs}, _outdated_files(files, saved)
            if again:
                from afterlog.importing.reimport import Reimport  # slow to load, and rarely used

                jobs = [job._replace(restore=EVERYTHING) for job in jobs]
                reimport = Reimport(store)
            if jobs := [*self._restore_jobs(files, saved, jobs, result), *jobs]:
                writer = ImportWriter(
                    self._settings, self._scope, named=bool(paths), reimport=reimport
                )
                shares = shares_of(jobs, alone=again)
                for part in self._import(shares, writer, only_own, on_progress):
                    result.add(part)
            if reimport:
                reimport.finish()
            elif self._stored:
                failed = {problem.path for problem in result.problems}
                if outdated := [file for file in outdated if file.path not in failed]:
                    result.unchanged -= len({file.id for file in outdated} - read)
                    self._upgrade(outdated, result, bool(paths), on_progress)
        result.problems.sort(key=lambda problem: problem.path)
        return result

    def watch(
        self, paths: Paths = (), on_progress: OnProgress | None = None
    ) -> Iterator[ImportResult]:
        """Import now and after each change, forever, and yield the result of each import.

        While nothing changes, polling slows down until it uses almost no CPU.
        """
        companions = registry.companions(agents_only=not paths)
        last_stamps, pause, has_bad_settings = None, _MIN_POLL_SECONDS, False
        while True:
            began, stamps = time.process_time(), {}
            for file in find.find_files(paths, self._settings.store, lambda error: None):
                is_text = file.path.endswith(find.TEXT_DATA_SUFFIXES)
                with suppress(OSError):
                    stamps[file.path] = progress.file_stamp(
                        file.path, () if is_text else companions
                    )
            max_pause = max(
                2 * _MIN_POLL_SECONDS, (time.process_time() - began) / _IDLE_CPU_FRACTION
            )
            pause = min(pause * 1.1, max_pause)
            if stamps != last_stamps:
                result = self.run(paths, on_progress, restore=last_stamps is None)
                last_stamps, has_bad_settings = stamps, result.bad_settings
                pause = max(_MIN_POLL_SECONDS, max_pause / 10)
                yield result
            elif has_bad_settings:  # the settings may have been fixed
                result = self.run(paths, on_progress, restore=False)
                has_bad_settings = result.bad_settings
                if result.runs:
                    yield result
            time.sleep(pause)

    def _join_worktrees(self) -> None:
        """Move the runs that an earlier release filed under worktrees' names, once in a store."""
        from afterlog.importing.worktrees import join_projects  # slow to load, and used once

        join_projects(self._settings)
        state.append(self._settings.store, [WORKTREES_JOINED])

    def _upgrade(
        self, files: list[Candidate], result: ImportResult, named: bool, on_progress: OnProgress
    ) -> None:
        """Read these files again from their start, with the readers of this release."""
        from afterlog.importing.upgrade import Upgrade  # slow to load, and rarely used

        saved, jobs = progress.load(self._settings.store), []
        for file in files:
            with suppress(OSError):
                seen = (saved[progress.progress_key(file.id)].bookmark or Bookmark()).seen
                size = file.part.stamp[0] if file.part else os.path.getsize(file.path)
                jobs.append(Job(file._replace(restorable=False), None, size, seen=seen))
        writer = ImportWriter(self._settings, named=named)
        writer.reimport = upgrade = Upgrade(writer.store, writer.privacy_at)
        for part in self._import(shares_of(jobs, alone=True), writer, False, on_progress):
            result.add(part)
            result.upgraded |= part.runs
        upgrade.finish()
        result.not_upgraded = upgrade.kept

    def _restore_jobs(
        self,
        files: list[Candidate],
        saved: dict[str, Progress],
        jobs: list[Job],
        result: ImportResult,
    ) -> Iterator[Job]:
        """Yield a job to read again, from its start, each named file whose runs the store lacks.

        A file that has grown is being followed, so what was pruned from it stays pruned.
        """
        grown, stored = {job.file.id for job in jobs}, None
        for file in files:
            before = saved.get(progress.progress_key(file.id))
            if not (file.restorable and self._stored and before and os.path.isfile(file.path)):
                continue
            if stored is None:
                stored, removed = self._stored(), removed_from(self._settings.store)
            is_unchanged = file.id not in grown
            restore = Restore(
                pruned=is_unchanged,
                deleted=is_unchanged and before.format == "native",
                stored=stored,
            )
            runs = before.runs
            if not before.elsewhere and (
                runs is None or any(restore.includes(run, removed) for run in runs)
            ):
                yield Job(
                    file,
                    None,
                    file.part.stamp[0] if file.part else os.path.getsize(file.path),
                    restore,
                    before if is_unchanged else None,
                )
            elif is_unchanged:
                result.left_out.update(run for run in runs or () if run not in stored)

    def _import(
        self, shares: list[Share], writer: ImportWriter, only_own: bool, on_progress: OnProgress
    ) -> Iterator[ImportResult]:
        """Import the shares, in worker processes if there are several.

        Yield each batch's result.
        """
        done, total = 0, sum(job.size for share in shares for batch in share for job in batch)
        alone = len(shares) == 1

        def on_read(size: int) -> None:
            if alone and done + size < total:
                on_progress(done + size, total)

        def work(share: Share) -> Iterator[tuple[int, ImportResult]]:
            for batch in share:
                part = import_batch(batch, writer, only_own=only_own, on_read=on_read)
                yield sum(job.size for job in batch), part

        if alone:
            parts = work(*shares)
        else:
            from afterlog.storage.workers import run_in_workers

            parts = run_in_workers(work, shares)
        for size, part in parts:
            before, done = done, done + size
            on_progress(done, total)
            if (
                not alone
                and done // _MEANWHILE_INTERVAL_BYTES > before // _MEANWHILE_INTERVAL_BYTES
            ):
                self._meanwhile()
            yield part


def _ignore_progress(done: int, total: int) -> None:
    pass


def _outdated_files(files: list[Candidate], saved: dict[str, Progress]) -> list[Candidate]:
    """Return the files that were imported by a reader that has since improved."""
    earlier = ((file, saved.get(progress.progress_key(file.id))) for file in files)
    return [
        file for file, before in earlier if before and not before.elsewhere and _is_outdated(before)
    ]


def _is_outdated(before: Progress) -> bool:
    file_format = registry.load_format(before.format)
    return file_format is not None and before.revision < file_format.revision


def _jobs_for_changed_files(
    files: list[Candidate], saved: dict[str, Progress], result: ImportResult, only_own: bool
) -> Iterator[Job]:
    """Yield a job for each file with something new, and count the others in `result`."""
    for file in files:
        before = saved.get(progress.progress_key(file.id))
        file_format = registry.load_format(before.format) if before else None
        try:
            companions = file_format.companions if file_format else ()
            stamp = file.part.stamp if file.part else progress.file_stamp(file.path, companions)
        except OSError as error:
            if file.named or (file.expected and os.path.lexists(file.path)):
                result.problems.append(Problem(file.path, cause(error)))
            continue
        if before and before.elsewhere and only_own and not _is_outdated(before):
            result.elsewhere += 1
        elif before and before.stamp == stamp and not before.elsewhere:
            result.unchanged += 1
        elif (size := stamp[0]) or file.named:
            done = before.bookmark.seen if before and before.bookmark else 0
            restore = Restore(pruned=file.restorable and (not before or before.elsewhere))
            yield Job(file, before, size - done if size >= done else size, restore)
