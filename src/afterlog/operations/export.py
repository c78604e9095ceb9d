"""Exporting a run, as NDJSON or OTLP. The OTLP code is slow to load, so it loads when used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, get_args

from afterlog.importing.native import export_lines, with_shared_lists
from afterlog.index.base import RecordFilter
from afterlog.model.errors import UsageError
from afterlog.model.records import Record
from afterlog.model.rows import Run, RunFilter
from afterlog.model.scopes import split_key
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.operations.context import StoreContext
from afterlog.operations.run_lookup import find_run
from afterlog.operations.traces import load_trace
from afterlog.storage.content import Resolver
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.shared_lists import SharingResolver

if TYPE_CHECKING:
    from afterlog.formats.otlp import Encoding
    from afterlog.formats.otlp.wire import SpanGroup, WireSpan

ExportFormat = Literal["ndjson", "otlp"]

_REQUEST_BYTES = 1024 * 1024


def export(
    context: StoreContext, run: str | None = None, *, format: ExportFormat = "ndjson"
) -> Iterator[bytes]:
    """Return the bytes of one file that holds a run with all its content, in pieces."""
    if format not in get_args(ExportFormat):
        known = ", ".join(get_args(ExportFormat))
        raise UsageError(f"{format!r} is not a format to export to. Use: {known}.")
    exported = find_run(context, run)
    if format == "otlp":
        from afterlog.formats.otlp import json_wire

        return json_wire.encode(*_to_otlp(context, exported))

    return export_lines(
        _records_with_content(context, exported), masker_for(context.settings.privacy())
    )


def otlp_requests(
    context: StoreContext, run: str | None = None, *, encoding: "Encoding" = "protobuf"
) -> Iterator[bytes]:
    """Return a run as the bodies of OTLP export requests, of about a megabyte each."""
    from afterlog.formats.otlp import export, write_request

    sender, spans = _to_otlp(context, find_run(context, run))
    batches = export.in_batches(spans, _REQUEST_BYTES)
    return (write_request(sender, batch, encoding) for batch in batches)


def _to_otlp(context: StoreContext, run: Run) -> "tuple[SpanGroup, Iterator[WireSpan]]":
    from afterlog.formats.otlp import export

    trace, parents = load_trace(context, run), {}
    if trace.root.id == SYNTHETIC_ROOT_ID:
        records = (record for _, record in context.index.records(_records_of(run)))
        parents = {
            record.span: record.parent for record in records if record.span and record.parent
        }
    spans = export.to_spans(trace, Resolver(context.index.content).resolve, parents)
    return export.sender(_scope_key(context, run), run.host), spans


def _records_with_content(context: StoreContext, run: Run) -> Iterator[Record]:

    resolve = Resolver(context.index.content).resolve
    sharing = SharingResolver(context.index.content)
    for number, line in enumerate(context.index.records(_records_of(run))):
        record = with_shared_lists(line, resolve, sharing)
        if number == 0 and record.scope is None:  # it may be known only by its folder
            record.scope, record.project = split_key(_scope_key(context, run))
        if run.status == "running":
            record.writer = None  # or the copy would look crashed once the writer exits
        yield record


def _scope_key(context: StoreContext, run: Run) -> str:
    return context.index.runs(RunFilter(runs=(run.id,)))[0].scope


def _records_of(run: Run) -> RecordFilter:
    return RecordFilter(where=RunFilter(runs=(run.id,)))
