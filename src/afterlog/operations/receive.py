"""Writing the records that other programs send."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct

from afterlog.formats.base import FormatError, RunLocation
from afterlog.formats.otlp import Encoding, read_request
from afterlog.importing.writer import ImportWriter
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.records import Record
from afterlog.model.scopes import join_key
from afterlog.model.times import parse_timestamp
from afterlog.operations.context import StoreContext
from afterlog.operations.posted_records import read_records


class ReadOnlyError(AfterlogError):
    """This store takes no records, so there is no point in sending them again."""


class Written(Struct, frozen=True):
    """How many records were written, and the runs that they are in."""

    records: int
    runs: list[str]


def receive(context: StoreContext, body: bytes, *, scope: str | None = None) -> Written:
    """Write afterlog's own records. `scope` is for the runs whose records here name none."""

    records = read_records(body)
    return Written(len(records), sorted(_write(context, _with_locations(records, scope))))


def receive_otlp(context: StoreContext, body: bytes, encoding: Encoding) -> dict[str, int]:
    """Write an OTLP export request, and return how many spans were rejected, by cause."""

    try:
        batch = read_request(body, encoding)
    except FormatError as error:
        raise UsageError(f"The body cannot be read: {error}.") from None
    _write(context, chain.from_iterable([run.place, *run.records] for run in batch.runs))
    return batch.rejections


def _write(context: StoreContext, items: Iterable[RunLocation | Record]) -> set[str]:
    """Mask and write the records, and return the ids of their runs."""
    if not context.settings.enabled:
        raise ReadOnlyError("AFTERLOG=0 is set for this server, so it writes nothing.")
    if context.settings.remote:
        raise ReadOnlyError(
            "This server reads a database, and takes no records. "
            "Send them to one whose store is a folder, then: afterlog push URL"
        )
    try:
        return ImportWriter(context.settings).write(items)
    except (OSError, UsageError) as error:  # a bad mask is not the sender's fault
        raise AfterlogError(f"The store cannot take records: {error}") from None


def _with_locations(records: list[Record], scope: str | None) -> Iterator[RunLocation | Record]:
    """Yield the records grouped by run, each group after the location to write it to."""
    groups: dict[str | tuple[str | None, str], list[Record]] = {}
    for record in records:
        groups.setdefault(record.run or (record.scope, record.ts[:7]), []).append(record)
    for group in groups.values():
        scopes = (join_key(record.scope, record.project) for record in group if record.scope)
        yield RunLocation(parse_timestamp(group[0].ts), scope=next(scopes, scope))
        yield from group
