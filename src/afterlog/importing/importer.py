"""Import: find the files that changed, and take in what is new in each."""

import os
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress

from afterlog.config.settings import Settings
from afterlog.importing import find, known, progress
from afterlog.importing.batch import Job, Share, cause, import_batch, shares_of
from afterlog.importing.find import Candidate, Paths
from afterlog.importing.outcome import Imported, Problem
from afterlog.importing.progress import Progress
from afterlog.importing.writer import EVERYTHING, ImportWriter, Restore
from afterlog.storage.lock import locked
from afterlog.storage.removed import removed_from

OnProgress = Callable[[int, int], None]
"""Called with the bytes that are done and the bytes in all."""

_BYTES_A_STEP = 45_000_000
_SHORTEST_PAUSE = 0.25
_IDLE_SHARE = 0.005


class Importer:
    """`scope` takes the place of the one that each source names.

    While other processes share a large import, this one calls `meanwhile` now and then.
    `stored` gives the ids of the store's runs. Without it, naming a file restores nothing.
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
    ) -> Imported:
        """Import files and folders or, given none, the coding agents' transcripts.

        again: Read each from its start, and replace what was stored from it.
        restore: Bring back the runs of a named file that were pruned or lost.
        """
        store, result, only_own = self._settings.store, Imported(), not paths

        def unreadable(error: OSError) -> None:
            result.problems.append(Problem(error.filename, cause(error)))

        if not (files := find.find_files(paths, store, unreadable)):
            return result
        if again or not (restore and self._stored):
            files = [file._replace(restorable=False) for file in files]
        with locked(store, "import"):
            seen, rereading = {} if again else progress.load(store), None
            jobs = list(_changed(files, seen, result, only_own))
            if again:
                from afterlog.importing.rereading import Rereading

                jobs, rereading = (
                    [job._replace(restore=EVERYTHING) for job in jobs],
                    Rereading(store),
                )
            if jobs := [*self._restores(files, seen, jobs, result), *jobs]:
                filing = ImportWriter(
                    self._settings, self._scope, named=bool(paths), rereading=rereading
                )
                shares = shares_of(jobs, alone=again)
                for part in self._import(shares, filing, only_own, on_progress or _quiet):
                    result.add(part)
            if rereading:
                rereading.finish()
        result.problems.sort(key=lambda problem: problem.path)
        return result

    def watch(self, paths: Paths = (), on_progress: OnProgress | None = None) -> Iterator[Imported]:
        """Import now, and again after each change, for ever.

        The looks grow rarer while nothing changes, until they take next to none of a core.
        """
        companions = known.companions(agents_only=not paths)
        seen, pause, waiting = None, _SHORTEST_PAUSE, False
        while True:
            began, stamps = time.process_time(), {}
            for file in find.find_files(paths, self._settings.store, lambda error: None):
                with suppress(OSError):
                    stamps[file.path] = progress.stamp_of(file.path, companions)
            longest = max(2 * _SHORTEST_PAUSE, (time.process_time() - began) / _IDLE_SHARE)
            pause = min(pause * 1.1, longest)
            if stamps != seen:
                result = self.run(paths, on_progress, restore=seen is None)
                seen, pause, waiting = (
                    stamps,
                    max(_SHORTEST_PAUSE, longest / 10),
                    result.bad_settings,
                )
                yield result
            elif waiting:  # the settings may have been mended
                result = self.run(paths, on_progress, restore=False)
                waiting = result.bad_settings
                if result.runs:
                    yield result
            time.sleep(pause)

    def _restores(
        self, files: list[Candidate], seen: dict[str, Progress], jobs: list[Job], result: Imported
    ) -> Iterator[Job]:
        """A further reading, from its start, of each named file whose runs the store lacks.

        A file that has grown is being followed, so what was pruned from it stays pruned.
        """
        grown, stored = {job.file.path for job in jobs}, None
        for file in files:
            before = seen.get(progress.key_of(file.path))
            if not (file.restorable and self._stored and before and os.path.isfile(file.path)):
                continue
            if stored is None:
                stored, removed = self._stored(), removed_from(self._settings.store)
            same = file.path not in grown
            restore = Restore(same, same and before.format == "native", stored)
            runs = before.runs
            if not before.elsewhere and (
                runs is None or any(restore.wants(r, removed) for r in runs)
            ):
                yield Job(file, None, os.path.getsize(file.path), restore, before if same else None)
            elif same:
                result.left_out.update(run for run in runs or () if run not in stored)

    def _import(
        self, shares: list[Share], filing: ImportWriter, only_own: bool, tell: OnProgress
    ) -> Iterator[Imported]:
        done, total = 0, sum(job.size for share in shares for batch in share for job in batch)
        alone = len(shares) == 1

        def on_read(size: int) -> None:
            if alone and done + size < total:
                tell(done + size, total)

        def work(share: Share) -> Iterator[tuple[int, Imported]]:
            for batch in share:
                part = import_batch(batch, filing, only_own=only_own, on_read=on_read)
                yield sum(job.size for job in batch), part

        if alone:
            parts = work(*shares)
        else:
            from afterlog.storage.workers import run_in_workers

            parts = run_in_workers(work, shares)
        for size, part in parts:
            before, done = done, done + size
            tell(done, total)
            if not alone and done // _BYTES_A_STEP > before // _BYTES_A_STEP:
                self._meanwhile()
            yield part


def _quiet(done: int, total: int) -> None:
    pass


def _changed(
    files: list[Candidate], seen: dict[str, Progress], result: Imported, only_own: bool
) -> Iterator[Job]:
    """The files to read. The others are counted in `result`."""
    for file in files:
        before = seen.get(progress.key_of(file.path))
        form = known.format_in(before.format) if before else None
        try:
            stamp = progress.stamp_of(file.path, form.companions if form else ())
        except OSError as error:
            if file.named or (file.expected and os.path.lexists(file.path)):
                result.problems.append(Problem(file.path, cause(error)))
            continue
        if before and before.elsewhere and only_own:
            result.elsewhere += 1
        elif before and before.stamp == stamp and not before.elsewhere:
            result.unchanged += 1
        elif (size := stamp[0]) or file.named:
            done = before.bookmark.seen if before and before.bookmark else 0
            restore = Restore(pruned=file.restorable and (not before or before.elsewhere))
            yield Job(file, before, size - done if size >= done else size, restore)
