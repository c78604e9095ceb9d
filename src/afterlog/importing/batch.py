"""A few files' import: their new records, and then a note of how far each got.

Ids come from the source, so records that an interrupted import writes again change nothing.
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
from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.source import Bookmark, Source, head_of
from afterlog.importing import known, progress
from afterlog.importing.find import Candidate
from afterlog.importing.outcome import Imported, Problem
from afterlog.importing.progress import Progress
from afterlog.importing.writer import EVERYTHING, Filed, ImportWriter, Restore
from afterlog.model.errors import AfterlogError
from afterlog.model.records import Record
from afterlog.storage import state
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.paths import TRACES

OnRead = Callable[[int], None]
"""Called now and then with the bytes that have been read so far."""

_BYTES_A_NOTICE = 1_000_000
_BYTES_LIKE_A_FILE = 10_000
"""Opening a file and saving its progress takes about as long as reading this much of it."""
_BYTES_A_BATCH = 1_000_000
_BYTES_A_PROCESS = 4_000_000
_MOST_PROCESSES = 4


class Job(NamedTuple):
    """`size` is how many of the file's bytes are new.

    A job that only restores runs passes over the others' records, so it must not move the file's
    bookmark. It adds the file's runs to `unchanged`, the progress of a file that has not grown.
    """

    file: Candidate
    before: Progress | None
    size: int
    restore: Restore = Restore()
    unchanged: Progress | None = None


Share = list[list[Job]]
"""The batches that one process imports."""


class _UnknownError(Exception):
    """The file is none of the formats."""


def import_batch(
    jobs: list[Job], filing: ImportWriter, *, only_own: bool, on_read: OnRead
) -> Imported:
    """Whatever the files hold, only a failure to write the store is raised."""
    result, notes = Imported(), []
    for job in jobs:
        part, note = _import(job, filing, only_own, lambda size: on_read(result.bytes + size))
        result.add(part)
        notes.append(note)
    state.append(filing.store, filter(None, notes))
    return result


def _import(
    job: Job, filing: ImportWriter, only_own: bool, on_read: OnRead
) -> tuple[Imported, Progress | None]:
    file = job.file
    try:
        form, source, after = _open(job, filing.store)
    except _UnknownError as unknown:
        problem = Problem(file.path, str(unknown), fatal=file.named)
        return Imported(problems=[problem] if file.expected else []), None
    except Exception as error:
        return Imported(problems=[Problem(file.path, cause(error))] if file.expected else []), None
    filed = Filed(_restore(job, after.format, source))
    source.is_deleted = partial(filing.is_deleted, filed)
    try:
        items = _new_items(form, source, on_read)
        first = next(items, None)
        if only_own and isinstance(first, RunLocation) and not filing.is_own(first):
            after.elsewhere, result = True, Imported(elsewhere=1)
        else:
            runs = filing.write(chain([first] if first else [], items), filed)
            after.bookmark = _harmless(source.bookmark(), filing)
            earlier = job.before.runs if job.before and source.resumes else []
            after.runs = None if earlier is None else progress.sample([*earlier, *filed.seen])
            result = Imported(runs, {form.name: 1}, job.size, skipped=dict(source.skipped))
            if file.restorable:
                result.left_out = filed.left_out
            if job.restore.stored is not None:
                kept = job.unchanged and replace(job.unchanged, runs=after.runs)
                return result if runs else Imported(), kept
    except ConfigError as error:
        return Imported(problems=[Problem(file.path, str(error))], bad_settings=True), None
    except OSError:
        raise
    except Exception as error:
        return Imported(problems=[Problem(file.path, cause(error))]), None
    return result, after


def cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, AfterlogError) else f"{type(error).__name__}: {error}"


def _restore(job: Job, form: str, source: Source) -> Restore:
    """An export that the user names for the first time, or has written anew, is restored whole."""
    is_export = form == "native" or (form == "otlp" and not job.before)
    is_new = job.restore.stored is None and not source.resumes
    return EVERYTHING if job.file.restorable and is_export and is_new else job.restore


def _harmless(bookmark: Bookmark, filing: ImportWriter) -> Bookmark | None:
    """Progress is stored unmasked. With no bookmark a file is read again, which changes nothing.

    The user's patterns do not apply, since one for numbers would match every time.
    """
    saved = bytes(bookmark.state)
    masked = masker_for(Privacy()).binary(bytes(filing.removed.texts.mask(saved)))
    return bookmark if masked == saved else None


def _open(job: Job, store: Path) -> tuple[Format, Source, Progress]:
    path, before = Path(job.file.path), job.before
    if not path.is_file():
        raise _UnknownError("not a regular file")
    if job.file.named and path.is_relative_to(store.resolve() / TRACES):
        raise _UnknownError("it is one of this store's own files")
    source = Source(path, before.bookmark if before else None)
    module = before.format if before and source.resumes else _recognise(path)
    if not (form := known.format_in(module)):
        raise FormatError("another version of afterlog began to import it")
    if before and before.format != module:
        source = Source(path)
    stamp = progress.stamp_of(job.file.path, form.companions)
    return form, source, Progress(progress.key_of(job.file.path), stamp, module)


def _recognise(path: Path) -> str:
    head = head_of(path)
    if not (text := head.strip()):
        raise _UnknownError("the file is empty")
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise _UnknownError("the text is UTF-16; save it as UTF-8")
    if b"\n" not in text and b"\r" in text and b"\0" not in head:
        raise _UnknownError("its lines end in CR alone; save it with LF or CRLF")
    if not (module := known.recognise(path, head)):
        raise _UnknownError("not in a format that afterlog recognises")
    return module


def _new_items(form: Format, source: Source, on_read: OnRead) -> Iterator[RunLocation | Record]:
    start = told = source.offset
    try:
        for item in form.read(source):
            if source.offset > told + _BYTES_A_NOTICE:
                on_read((told := source.offset) - start)
            if not source.repeating or isinstance(item, RunLocation):
                yield item
    except OSError as error:  # the source's, which must not pass for the store's
        raise FormatError(cause(error)) from error


def shares_of(jobs: list[Job], *, alone: bool = False) -> list[Share]:
    """Each batch goes to the process that has least to do, and the very large ones go first."""
    batches = _batches(jobs)
    processes = min(len(batches), _weight(jobs) // _BYTES_A_PROCESS, _MOST_PROCESSES)
    if alone or processes < 2:
        return [batches]
    from afterlog.storage.workers import usable_cores

    loads = [0] * min(processes, usable_cores())
    shares: list[Share] = [[] for _ in loads]
    for batch in sorted(batches, key=lambda batch: -(_weight(batch) // _BYTES_A_PROCESS)):
        least = loads.index(min(loads))
        shares[least].append(batch)
        loads[least] += _weight(batch)
    return shares


def _batches(jobs: list[Job]) -> Share:
    batches: Share = []
    room = 0
    for job in jobs:
        if room <= 0:
            batches.append([])
            room = _BYTES_A_BATCH
        batches[-1].append(job)
        room -= _weight([job])
    return batches


def _weight(jobs: list[Job]) -> int:
    return sum(job.size + _BYTES_LIKE_A_FILE for job in jobs)
