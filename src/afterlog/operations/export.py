"""Exporting a run, as NDJSON or OTLP. The OTLP code is slow to load, so it loads when used."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from afterlog.analysis.failures import is_replay
from afterlog.importing.native import export_lines, with_shared_lists
from afterlog.index.base import RecordFilter
from afterlog.model.errors import UsageError
from afterlog.model.records import END, Record
from afterlog.model.rows import TOOL_KINDS, Run, RunFilter
from afterlog.model.scopes import split_key
from afterlog.model.trace import Trace
from afterlog.model.tree import REPLAY_OF, SYNTHETIC_ROOT_ID
from afterlog.model.units import plural
from afterlog.model.values import NOT_STORED
from afterlog.operations.context import StoreContext
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.run_lookup import find_run, run_trees
from afterlog.operations.traces import load_trace
from afterlog.storage.content import Resolver
from afterlog.storage.encoding import without_content
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.shared_lists import SharingResolver
from afterlog.storage.writer import Writer

if TYPE_CHECKING:
    from afterlog.formats.otlp import Encoding
    from afterlog.formats.otlp.wire import SpanGroup, WireSpan

ExportFormat = Literal["ndjson", "otlp"]

_REQUEST_BYTES = 1024 * 1024


# Two words at most, such as `Read`, `chat gpt-5` or `GET /orders/{id}`.
_SHORT_NAME = re.compile(r"[!-~]{1,100}(?: [!-~]{1,100})?")


class ExportContents(Struct):
    """What an export of a run holds, in words: `always`, and `content`, which can be left out."""

    always: list[str]
    content: list[str]


def export(
    context: StoreContext,
    run: str | None = None,
    *,
    format: ExportFormat = "ndjson",
    content: bool = True,
) -> Iterator[bytes]:
    """Return the bytes of one file that holds a run, in pieces."""
    if format not in get_args(ExportFormat):
        known = ", ".join(get_args(ExportFormat))
        raise UsageError(f"{format!r} is not a format to export to. Use: {known}.")
    exported = find_run(context, run)
    if not content:
        return _export_without_content(context, exported.id, format)
    if format == "otlp":
        from afterlog.formats.otlp import json_wire

        return json_wire.encode(*_to_otlp(context, exported))

    return export_lines(
        _records_with_content(context, exported), masker_for(context.settings.privacy())
    )


def export_contents(context: StoreContext, run: str) -> ExportContents:
    """Say what an export of a run holds, so that a person can decide whether to share it."""
    spans = cached_trace(context, run).spans
    with_text = [span for span in spans if any(map(_is_content, span.data.values()))]
    models = [span for span in with_text if span.kind == "model"]
    calls = sum(not span.duplicate or REPLAY_OF in span.data for span in models)
    tools = sum(span.kind in TOOL_KINDS for span in with_text)
    artifacts = sum(_is_content(artifact.value) for span in spans for artifact in span.artifacts)
    parts = [
        calls and f"the prompts and replies of {plural(calls, 'model call')}",
        tools and f"the arguments and results of {plural(tools, 'tool call')}",
        artifacts and plural(artifacts, "artifact"),
    ]
    always = [
        f"the short names, times and statuses of {plural(len(spans), 'span')}",
        "models, tokens, costs and types of error",
        "the scope, labels, repositories, branches and ids",
    ]
    others = "paths, error messages and all other recorded text"
    return ExportContents(always, [*(part for part in parts if part), others])


@contextmanager
def copy_without_content(context: StoreContext, run: str | None) -> Iterator[Path]:
    """Yield the folder of a temporary store, which has a run as if recorded with content off.

    What is exported from there cannot hold content, however it is worked out. The commands that ran
    inside the run are copied too.
    """
    (tree,) = run_trees(context, [find_run(context, run)])
    privacy = context.settings.privacy()
    inherited = _inherited_calls(cached_trace(context, tree[0].id))
    with TemporaryDirectory(prefix="afterlog-export-") as folder:
        for member in tree:
            records = _records_with_content(context, member)
            with closing(Writer(Path(folder), _scope_key(context, member), privacy)) as writer:
                writer.write_all(_without_text(r) for r in records if r.span not in inherited)
        yield Path(folder)


def otlp_requests(
    context: StoreContext, run: str | None = None, *, encoding: "Encoding" = "protobuf"
) -> Iterator[bytes]:
    """Return a run as the bodies of OTLP export requests, of about a megabyte each."""
    from afterlog.formats.otlp import export, write_request

    sender, spans = _to_otlp(context, find_run(context, run))
    batches = export.in_batches(spans, _REQUEST_BYTES)
    return (write_request(sender, batch, encoding) for batch in batches)


def _export_without_content(
    context: StoreContext, run: str, format: ExportFormat
) -> Iterator[bytes]:
    with copy_without_content(context, run) as folder:
        copy = StoreContext(replace(context.settings, store=folder, remote=None))
        with closing(copy.index):
            pieces = list(export(copy, run, format=format))
    return iter(pieces)


def _inherited_calls(trace: Trace) -> set[str]:
    """Return the ids of the calls that a fork copied. Without its parent, they would count."""
    counted = {span.call for span in trace.spans if not span.duplicate}
    copied = (span for span in trace.spans if is_replay(span) and span.call not in counted)
    return {span.id for span in copied if not trace.children(span)}


def _without_text(record: Record) -> Record:
    """Return a record without its content, and without a name that may have been made of that."""
    bare = without_content(record)
    if not (name := bare.name):
        return bare
    kept = bare.data or {}
    left_out = (value for key, value in (record.data or {}).items() if kept[key] == NOT_STORED)
    texts = (value for value in left_out if value and isinstance(value, str))
    repeats_content = " " in name and any(name in text or text in name for text in texts)
    if repeats_content or not _SHORT_NAME.fullmatch(name):
        bare.name = record.kind or (None if record.type == END else "step")
    return bare


def _is_content(value: object) -> bool:
    return isinstance(value, str | list | dict | bytes) and value != NOT_STORED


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
