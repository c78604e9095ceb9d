"""Importing a batch of files, and dividing batches among processes.

A batch's records are written before its progress is saved. IDs come from the source, so records
that are written again after an interruption change nothing.
"""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from afterlog.config.files import ConfigError
from afterlog.config.settings import Privacy
from afterlog.formats.agents import PACKAGES
from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.source import Bookmark, Source, read_head
from afterlog.importing import progress, registry
from afterlog.importing.find import Candidate
from afterlog.importing.progress import Progress
from afterlog.importing.result import ImportResult, Problem
from afterlog.importing.writer import EVERYTHING, ImportWriter, Restore, SourceRuns
from afterlog.model.errors import AfterlogError
from afterlog.model.records import Record
from afterlog.storage import state
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.paths import TRACES

OnRead = Callable[[int], None]
"""Called now and then with the bytes that have been read so far."""

_PROGRESS_INTERVAL_BYTES = 1_000_000
_FILE_OVERHEAD_BYTES = 10_000
"""Opening a file and saving its progress takes about as long as reading this much of it."""
_BATCH_BYTES = 1_000_000
_MIN_BYTES_PER_PROCESS = 4_000_000
_MAX_PROCESSES = 4


class Job(NamedTuple):
    """One file to read.

    Attributes:
        file: The file.
        before: The progress of earlier imports, to resume from.
        size: How many of its bytes are new.
        restore: Which removed runs to bring back.
        unchanged: For a job that only restores runs, the progress of a file that has not grown.
            Such a job skips the other runs' records, so it updates the list of runs here and does
            not move the bookmark.
        seen: For a job that reads a file again, how many of its bytes were read before.
    """

    file: Candidate
    before: Progress | None
    size: int
    restore: Restore = Restore()
    unchanged: Progress | None = None
    seen: int = 0


Share = list[list[Job]]
"""The batches that one process imports."""


class _UnknownFormatError(Exception):
    """The file is not in any format that import reads."""


def import_batch(
    jobs: list[Job], writer: ImportWriter, *, only_own: bool, on_read: OnRead
) -> ImportResult:
    """Import some files, save their progress, and return what was done.

    A file that cannot be read is reported in the result. With `only_own`, sessions of other
    projects are left out of a project's store.

    Raises:
        OSError: The store cannot be written.
    """
    result, saved = ImportResult(), []
    for job in jobs:
        part, file_progress = _import_file(
            job, writer, only_own, lambda size: on_read(result.bytes + size)
        )
        result.add(part)
        saved.append(file_progress)
    if writer.reimport:
        writer.reimport.progress += filter(None, saved)
    else:
        state.append(writer.store, filter(None, saved))
    return result


def _import_file(
    job: Job, writer: ImportWriter, only_own: bool, on_read: OnRead
) -> tuple[ImportResult, Progress | None]:
    """Import one file. Return what was done, and the progress to save, if any."""
    file = job.file
    try:
        file_format, source, after = _open(job, writer.store)
    except _UnknownFormatError as error:
        problem = Problem(file.path, str(error), fatal=file.named)
        return ImportResult(problems=[problem] if file.expected else []), None
    except Exception as error:
        return ImportResult(
            problems=[Problem(file.path, cause(error))] if file.expected else []
        ), None
    source_runs = SourceRuns(_restore_policy(job, after.format, source))
    source.is_deleted = partial(writer.is_deleted, source_runs)
    try:
        items = _new_items(file_format, source, on_read)
        if writer.reimport:
            items = writer.reimport.follow(items, source, job.seen)
        first = next(items, None)
        if only_own and isinstance(first, RunLocation) and not writer.is_own(first):
            after.elsewhere, after.revision = True, file_format.revision
            result = ImportResult(elsewhere=1)
        else:
            runs = writer.write(chain([first] if first else [], items), source_runs)
            if not job.seen and _only_resembles(after.format, source, source_runs):
                why = f"it resembles a {file_format.name} transcript, but its rows are not one's"
                return ImportResult(problems=[Problem(file.path, why, fatal=file.named)]), None
            after.bookmark = _unless_secret(source.bookmark(), writer)
            earlier = job.before.runs if job.before and source.is_resumed else []
            after.runs = None if earlier is None else progress.sample([*earlier, *source_runs.seen])
            size = source.size if file.part else job.size
            result = ImportResult(runs, {file_format.name: 1}, size, skipped=dict(source.skipped))
            if file.restorable:
                result.left_out = source_runs.left_out
            if job.restore.stored is not None:
                updated = job.unchanged and replace(job.unchanged, runs=after.runs)
                return result if runs else ImportResult(), updated
    except ConfigError as error:
        return ImportResult(problems=[Problem(file.path, str(error))], bad_settings=True), None
    except OSError:
        raise
    except Exception as error:
        return ImportResult(problems=[Problem(file.path, cause(error))]), None
    return result, after


def _only_resembles(file_format: str, source: Source, source_runs: SourceRuns) -> bool:
    """Return whether a whole file that passed for a transcript gave unknown rows and no run."""
    is_whole_transcript = file_format in PACKAGES.values() and not source.is_resumed
    return is_whole_transcript and bool(source.skipped) and not source_runs.seen


def cause(error: Exception) -> str:
    """Return a short description of an error, for a message that already names the file."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, AfterlogError) else f"{type(error).__name__}: {error}"


def _restore_policy(job: Job, file_format: str, source: Source) -> Restore:
    """Return which runs to restore: all, for a named export that is new or was rewritten."""
    is_export = file_format == "native" or (file_format == "otlp" and not job.before)
    is_new = job.restore.stored is None and not source.is_resumed
    return EVERYTHING if job.file.restorable and is_export and is_new else job.restore


def _unless_secret(bookmark: Bookmark, writer: ImportWriter) -> Bookmark | None:
    """Return the bookmark, or None if it holds a secret, since progress is stored unmasked.

    Without a bookmark the file is read again from its start, which changes nothing. The user's own
    patterns are not applied, since one that matches numbers would match every time.
    """
    saved = bytes(bookmark.state)
    masked = masker_for(Privacy()).binary(bytes(writer.removed.texts.mask(saved)))
    return bookmark if masked == saved else None


def _open(job: Job, store: Path) -> tuple[Format, Source, Progress]:
    """Return a job's format, its source at the place to resume from, and its new progress."""
    path, before = Path(job.file.path), job.before
    if not path.is_file():
        raise _UnknownFormatError("not a regular file")
    if job.file.named and path.is_relative_to(store.resolve() / TRACES):
        raise _UnknownFormatError("it is one of this store's own files")
    source = Source(path, before.bookmark if before else None)
    if part := job.file.part:
        format_key = part.format
    else:
        format_key = before.format if before and source.is_resumed else _recognise(path)
    if not (file_format := registry.load_format(format_key)):
        raise FormatError("another version of afterlog began to import it")
    if before and before.format != format_key:
        source = Source(path)
    source.part = part.name if part else None
    stamp = part.stamp if part else progress.file_stamp(job.file.path, file_format.companions)
    after = Progress(progress.progress_key(job.file.id), stamp, format_key)
    goes_on = before and before.format == format_key and not before.elsewhere
    after.revision = before.revision if before and goes_on else file_format.revision
    return file_format, source, after


def _recognise(path: Path) -> str:
    """Return the key of a file's format, or raise `_UnknownFormatError` with the reason."""
    head = read_head(path)
    if not (text := head.strip()):
        raise _UnknownFormatError("the file is empty")
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise _UnknownFormatError("the text is UTF-16; save it as UTF-8")
    if b"\n" not in text and b"\r" in text and b"\0" not in head:
        raise _UnknownFormatError("its lines end in CR alone; save it with LF or CRLF")
    if not (format_key := registry.detect_format(path, head)):
        raise _UnknownFormatError("not in a format that afterlog recognises")
    return format_key


def _new_items(
    file_format: Format, source: Source, on_read: OnRead
) -> Iterator[RunLocation | Record]:
    """Yield what the format reads from the source, except records that were imported before."""
    start = reported = source.offset
    try:
        for item in file_format.read(source):
            if source.offset > reported + _PROGRESS_INTERVAL_BYTES:
                on_read((reported := source.offset) - start)
            if not source.already_imported or isinstance(item, RunLocation):
                yield item
    except OSError as error:  # so that it is not mistaken for a failure to write the store
        raise FormatError(cause(error)) from error


def shares_of(jobs: list[Job], *, alone: bool = False) -> list[Share]:
    """Group jobs into batches, and return one list of batches for each process to use.

    Each batch goes to the process with the least work, and very large batches go first. `alone`
    forces a single process.
    """
    batches = _make_batches(jobs)
    processes = min(len(batches), _estimated_work(jobs) // _MIN_BYTES_PER_PROCESS, _MAX_PROCESSES)
    if alone or processes < 2:
        return [batches]
    from afterlog.storage.workers import usable_cores

    loads = [0] * min(processes, usable_cores())
    shares: list[Share] = [[] for _ in loads]
    for batch in sorted(
        batches, key=lambda batch: -(_estimated_work(batch) // _MIN_BYTES_PER_PROCESS)
    ):
        idlest = loads.index(min(loads))
        shares[idlest].append(batch)
        loads[idlest] += _estimated_work(batch)
    return shares


def _make_batches(jobs: list[Job]) -> Share:
    """Split jobs, in order, into batches of about `_BATCH_BYTES`."""
    batches: Share = []
    room = 0
    for job in jobs:
        if room <= 0:
            batches.append([])
            room = _BATCH_BYTES
        batches[-1].append(job)
        room -= _estimated_work([job])
    return batches


def _estimated_work(jobs: list[Job]) -> int:
    return sum(job.size + _FILE_OVERHEAD_BYTES for job in jobs)
