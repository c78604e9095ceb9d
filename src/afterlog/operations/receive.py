"""Taking records that other programs send."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import Struct

from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.records import Record
from afterlog.model.scopes import join_key
from afterlog.model.times import parse_timestamp
from afterlog.operations.context import StoreContext

if TYPE_CHECKING:
    from afterlog.formats.base import RunLocation
    from afterlog.formats.otlp import Encoding


class ReadOnlyError(AfterlogError):
    """This store takes no records, so there is no point in sending them again."""


class Written(Struct, frozen=True):
    """How many records were written, and the runs that they are in."""

    records: int
    runs: list[str]


def receive(context: StoreContext, body: bytes, *, scope: str | None = None) -> Written:
    """Our own records, as a JSON object, a list or NDJSON.

    `scope` is for the runs whose records here name none.
    """
    from afterlog.operations.sent import read_records

    records = read_records(body)
    return Written(len(records), sorted(_file(context, _placed(records, scope))))


def receive_otlp(context: StoreContext, body: bytes, encoding: "Encoding") -> dict[str, int]:
    """An OTLP export request. Returns how many spans could not be taken, by cause."""
    from afterlog.formats.base import FormatError
    from afterlog.formats.otlp import read_request

    try:
        batch = read_request(body, encoding)
    except FormatError as error:
        raise UsageError(f"The body cannot be read: {error}.") from None
    _file(context, chain.from_iterable([run.place, *run.records] for run in batch.runs))
    return batch.rejections


def _file(context: StoreContext, items: "Iterable[RunLocation | Record]") -> set[str]:
    from afterlog.importing.writer import ImportWriter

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


def _placed(records: list[Record], scope: str | None) -> "Iterator[RunLocation | Record]":
    from afterlog.formats.base import RunLocation

    groups: dict[str | tuple[str | None, str], list[Record]] = {}
    for record in records:
        groups.setdefault(record.run or (record.scope, record.ts[:7]), []).append(record)
    for group in groups.values():
        named = (join_key(one.scope, one.project) for one in group if one.scope)
        yield RunLocation(parse_timestamp(group[0].ts), scope=next(named, scope))
        yield from group
