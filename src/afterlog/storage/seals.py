"""Seals: a chain of SHA-256 digests over a file pair, kept in the pair itself."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from afterlog.model.ids import hash_text, new_span_id
from afterlog.model.records import VERSION, Record
from afterlog.model.times import format_timestamp, from_datetime, now
from afterlog.storage import lines, paths
from afterlog.storage.open_pair import AppendFile

SEAL = "trace.seal"
REWRITTEN = "trace.rewritten"
_SHORT_DIGEST = 16
_MOST_DIGESTS = 400
_MARKS = 100
_MARK = 8


class SealedRange(Struct, frozen=True):
    """One file from the last seal's length up to this one's.

    `marks` are short hashes of the stretch so far, taken every `step` lines. They prove nothing,
    and only say where to look.
    """

    length: int = 0
    lines: int = 0
    sha256: str = ""
    step: int = 1
    marks: str = ""


class Seal(Struct, frozen=True):
    """`batch` is one digest for all the pairs that were sealed together."""

    events: SealedRange = SealedRange()
    content: SealedRange = SealedRange()
    previous: str = ""
    digest: str = ""
    batch: str = ""

    def own_digest(self) -> str:
        stated = (f"{part.length} {part.sha256}" for part in (self.events, self.content))
        return hash_text(self.previous, *stated)


class Rewrite(Struct, frozen=True):
    """A time when a command replaced the pair, from the event that it left.

    seals: The starts of the digests of the seals that the old pair had.
    broken: What was wrong with those seals.
    """

    by: str = ""
    at: str = ""
    seals: list[str] = []
    broken: str | None = None


class SealReport(Struct):
    """What a pair's seals say of it. It is intact if there is no `problem`."""

    file: str
    seals: list[Seal]
    sealed_lines: int
    unsealed_lines: int
    unsealed_bytes: int
    problem: str | None = None
    rewrites: list[Rewrite] = []

    @property
    def digest(self) -> str | None:
        return self.seals[-1].digest if self.seals else None

    def as_json(self) -> dict[str, object]:
        summary = {"seals": len(self.seals), "digest": self.digest, "ok": not self.problem}
        rewrites = [{"by": rewrite.by, "at": rewrite.at} for rewrite in self.rewrites]
        return msgspec.structs.asdict(self) | summary | {"rewrites": rewrites}


def verify(events: Path) -> SealReport:
    """Check each of a pair's seals against its files, and stop at the first problem."""
    content = paths.content_path(events)
    seals = list(seals_in(events))
    last, problem = Seal(), None
    for number, seal in enumerate(seals, 1):
        if seal.digest != seal.own_digest():
            problem = f"seal {number} was altered"
        elif seal.previous != last.digest:
            problem = f"a seal before seal {number} was removed, altered or moved"
        else:
            problem = _find_difference(events, last.events, seal.events) or _find_difference(
                content, last.content, seal.content
            )
        if problem:
            break
        last = seal
    after = [len(line) for line in _lines(events, last.events.length) if not _holds_seal(line)]
    more = sum(map(len, _lines(content, last.content.length)))
    rewrites = list(_rewrites_in(events))
    for rewrite in rewrites:
        if rewrite.broken and not problem:
            problem = f"before `afterlog {rewrite.by}` rewrote it, {rewrite.broken}"
    unsealed = len(after), sum(after) + more
    return SealReport(str(events), seals, last.events.lines, *unsealed, problem, rewrites)


def seal(verdicts: Sequence[SealReport]) -> str:
    """Append a seal to each of these intact pairs, and return one digest for them all."""
    new = []
    for verdict in verdicts:
        events, last = Path(verdict.file), verdict.seals[-1] if verdict.seals else Seal()
        # Events first: content is written before the line that cites it, so all of it is covered.
        parts = (
            _hash_range(events, last.events),
            _hash_range(paths.content_path(events), last.content),
        )
        new.append((events, Seal(*parts, last.digest)))
    batch = _batch_digest(new_seal.own_digest() for _, new_seal in new)
    for events, new_seal in new:
        AppendFile(events).append(_seal_line(new_seal, batch))
    return batch


def first_seal(events: Path, content: Path) -> bytes:
    """Return the line that seals two new files."""
    first = Seal(_hash_range(events, SealedRange()), _hash_range(content, SealedRange()))
    return _seal_line(first, first.own_digest())


def summary(verdict: SealReport) -> dict[str, object]:
    """Return what a pair's replacement records of its seals, as the fields of `Rewrite`."""
    digests = [
        text[:_SHORT_DIGEST]
        for old_seal in verdict.seals
        for text in (old_seal.digest, old_seal.batch)
    ]
    latest = list(dict.fromkeys(filter(None, digests)))[-_MOST_DIGESTS:]
    inherited = any(rewrite.broken for rewrite in verdict.rewrites)
    fields = {"seals": latest, "broken": not inherited and verdict.problem}
    return {key: value for key, value in fields.items() if value}


def rewrite_of(verdicts: Sequence[SealReport], wanted: str) -> Rewrite | None:
    """Return the rewrite that replaced a pair which this digest covered, if there was one."""
    rewrites = (rewrite for verdict in verdicts for rewrite in verdict.rewrites)
    return next((rewrite for rewrite in rewrites if wanted[:_SHORT_DIGEST] in rewrite.seals), None)


def is_own(record: Record, *types: str) -> bool:
    """Whether a record has one of these types and was written by afterlog about its own file."""
    return record.type in types and not (record.run or record.origin)


def includes(verdicts: Sequence[SealReport], wanted: str) -> bool:
    """Whether a digest is still present: one pair's, or a batch's with all of its pairs."""
    stored_seals = [stored for verdict in verdicts for stored in verdict.seals]
    batch = [stored.digest for stored in stored_seals if stored.batch == wanted]
    return any(stored.digest == wanted for stored in stored_seals) or bool(
        batch and _batch_digest(batch) == wanted
    )


def _batch_digest(digests: Iterable[str]) -> str:
    ordered = sorted(digests)
    return ordered[0] if len(ordered) == 1 else hash_text(*ordered)


def _seal_line(new: Seal, batch: str) -> bytes:
    data = msgspec.to_builtins(new) | {"digest": new.own_digest(), "batch": batch}
    record = Record(v=VERSION, ts=format_timestamp(now()), type=SEAL, id=new_span_id(), data=data)
    return msgspec.json.encode(record) + b"\n"


def _rewrites_in(events: Path) -> Iterator[Rewrite]:
    for line in _lines(events, 0):
        for _, record in lines.parse(line)[0] if REWRITTEN.encode() in line else ():
            if is_own(record, REWRITTEN):
                at = format_timestamp(from_datetime(record.ts))
                with suppress(msgspec.ValidationError):
                    yield msgspec.convert((record.data or {}) | {"at": at}, Rewrite)


def seals_in(events: Path) -> Iterator[Seal]:
    for line in filter(_holds_seal, _lines(events, 0)):
        for _, record in lines.parse(line)[0]:
            if record.type == SEAL:
                try:
                    yield msgspec.convert(record.data, Seal)
                except msgspec.ValidationError:
                    yield Seal()


def _holds_seal(line: bytes) -> bool:
    return b'"type":"trace.seal"' in line


def _lines(path: Path, start: int, end: int | None = None) -> Iterator[bytes]:
    if not path.exists():
        return
    with open(path, "rb") as file:
        file.seek(min(max(start, 0), path.stat().st_size))
        while line := file.readline(-1 if end is None else min(max(0, end - file.tell()), 2**40)):
            yield line


def _hash_range(path: Path, after: SealedRange, like: SealedRange | None = None) -> SealedRange:
    """Hash what follows `after`: up to the last whole line, or just as `like` was hashed."""
    if like:
        length, step = like.length, max(1, like.step)
    else:
        whole = [len(line) for line in _lines(path, after.length) if line.endswith(b"\n")]
        length, step = after.length + sum(whole), len(whole) // _MARKS + 1
    running, marks, count = hashlib.sha256(), [], 0
    for count, line in enumerate(_lines(path, after.length, length), 1):
        running.update(line)
        if count % step == 0:
            marks.append(running.hexdigest()[:_MARK])
    return SealedRange(length, after.lines + count, running.hexdigest(), step, "".join(marks))


def _find_difference(path: Path, after: SealedRange, sealed: SealedRange) -> str | None:
    """Return a message that says where a file differs from its seal, or None if it does not."""
    actual = _hash_range(path, after, sealed)
    if actual.sha256 == sealed.sha256:
        return None
    pairs = zip(actual.marks, sealed.marks, strict=False)
    same = next((at for at, (a, b) in enumerate(pairs) if a != b), len(actual.marks)) // _MARK
    first = min(after.lines + same * actual.step + 1, sealed.lines)
    last = min(first + actual.step - 1, sealed.lines)
    where = f"line {first}" if first == last else f"one of lines {first} to {last}"
    return f"{where} of {path.name} was edited, removed or moved"
