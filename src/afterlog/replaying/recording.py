"""Loading what a replay needs of a run, from a store or from an exported file."""

import os
from collections import Counter
from contextlib import closing
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afterlog.config.settings import Settings
from afterlog.importing.importer import Importer
from afterlog.model.errors import AfterlogError, NotFoundError
from afterlog.model.ids import short_id
from afterlog.model.lists import SharedList
from afterlog.model.rows import Run, RunFilter, Span
from afterlog.model.values import NOT_STORED
from afterlog.operations.context import StoreContext
from afterlog.operations.run_lookup import find_run, load_runs, run_trees
from afterlog.storage.shared_lists import SharingResolver

_HOW_TO_RECORD = "Record a run with `afterlog run --capture -- COMMAND` or `afterlog.instrument()`."


class RecordedCall(Struct, eq=False):
    """A model call. `number` counts from 1, in the order in which the calls began."""

    number: int
    span: Span
    attempts: int

    @property
    def is_optional(self) -> bool:
        """Whether the program had left it before its end, and so may not wait for it now."""
        return self.span.status not in ("ok", "error")

    @property
    def has_response(self) -> bool:
        """Whether any of a reply had come."""
        return bool(self.span.data.get("output") or self.span.data.get("response_id"))


class Recording(Struct):
    """A run that can be replayed.

    Attributes:
        spans: In tree order, with all their values loaded.
        file: The file that it came from, if it is not in the store.
    """

    run: Run
    spans: list[Span]
    calls: list[RecordedCall]
    file: str | None = None

    def __repr__(self) -> str:
        return f"<recording of run {short_id(self.run.id)}>"  # pytest would print every prompt

    def starting_fact(self, key: str) -> Any:
        """Return a field, such as `commit`, of the first top span or command that has it."""
        holders = (span for span in self.spans if span.kind == "command" or span.depth <= 1)
        return next((span.data[key] for span in holders if key in span.data), None)

    def folder(self, *, of_command: bool) -> str | None:
        """Return the working folder of the first call, or of the command that made it.

        A run may have only one of the two. Then that is returned.
        """
        by_id = {span.id: span for span in self.spans}
        folders, span = [], by_id.get(self.calls[0].span.id)
        while span:
            if span.kind in ("command", "model") and (folder := span.label("cwd")):
                folders.append(folder)
            span = by_id.get(span.parent or "")
        return folders[-1 if of_command else 0] if folders else None


def load_recording(source: str | os.PathLike[str], settings: Settings) -> Recording:
    """Load a run of the store, or the run in a file that `export` wrote.

    Raises:
        NotFoundError: There is no such run or file.
        AfterlogError: The run does not hold its requests, or the file is damaged.
    """
    name = os.fspath(source)
    if os.path.isfile(name):
        return _from_file(name, settings)
    try:
        with closing((context := StoreContext(settings)).index):
            return _load(context, find_run(context, name))
    except NotFoundError:
        if isinstance(source, os.PathLike) or os.sep in name or Path(name).suffix:
            raise NotFoundError(f"There is no file {name}, and no run of that name.") from None
        raise


def _from_file(name: str, settings: Settings) -> Recording:
    """Import the file into a store of its own, which the user's settings do not cut down."""
    with TemporaryDirectory(prefix="afterlog-") as folder:
        scratch = Settings(store=Path(folder), scope=settings.scope, cwd=Path(folder))
        imported = Importer(scratch).run([name])
        for problem in imported.problems:
            raise AfterlogError(f"Cannot replay {name}: {problem.cause}")
        for what, count in imported.skipped.items():
            raise AfterlogError(f"{name} is damaged ({what}: {count}). Export the run again.")
        with closing((context := StoreContext(scratch)).index):
            context.index.refresh()
            runs = load_runs(context, RunFilter(), priced=False)
            ids = {run.id for run in runs}
            tops = [run for run in runs if run.session not in ids]
            if len(tops) != 1:
                raise AfterlogError(
                    f"{name} holds {len(tops)} runs. Write one with: afterlog export RUN -o FILE"
                )
            return replace(_load(context, tops[0]), file=name)


def _load(context: StoreContext, run: Run) -> Recording:
    """Load a run's calls. Those of a coding agent's session are in the command that ran it."""
    has_other_calls = False
    for member in run_trees(context, [run])[0]:
        spans = context.index.spans(member.id)
        if any(map(_is_exchange, spans)):
            values = _Values(SharingResolver(context.index.content))
            spans = [replace(span, data=values.load(span.data)) for span in spans]
            return Recording(member, spans, _calls(member, spans))
        has_other_calls |= any(span.kind == "model" for span in spans)
    lack = "has no model calls"
    if has_other_calls:
        lack = (
            "does not hold the requests of its model calls. No transcript does: if the session "
            "was captured, they are in the run of its command"
        )
    raise AfterlogError(f"Run {short_id(run.id)} {lack}. {_HOW_TO_RECORD}")


def _is_exchange(span: Span) -> bool:
    """Whether a span was recorded from the HTTP request of a model call."""
    return span.kind == "model" and "api" in span.data


def _calls(run: Run, spans: list[Span]) -> list[RecordedCall]:
    exchanges = sorted(filter(_is_exchange, spans), key=attrgetter("start_us"))
    if any(span.data["api"] == NOT_STORED for span in exchanges):
        raise AfterlogError(
            f"Run {short_id(run.id)} was recorded with content off, so it has no replies to serve."
        )
    attempts = Counter(span.parent for span in spans if span.kind == "attempt")
    return [
        RecordedCall(number, span, attempts[span.id] or 1)
        for number, span in enumerate(exchanges, 1)
    ]


class _Values:
    """Loads spans' values, and keeps one copy of the messages and tools that calls repeat."""

    def __init__(self, resolver: SharingResolver) -> None:
        self._resolver = resolver
        self._tools: dict[bytes, Any] = {}

    def load(self, data: dict[str, Any]) -> dict[str, Any]:
        loaded: dict[str, Any] = self._listed(self._resolver.resolve(data))
        if tools := loaded.get("tools"):
            loaded["tools"] = self._tools.setdefault(msgspec.json.encode(tools), tools)
        return loaded

    def _listed(self, value: Any) -> Any:
        """Return a value with a plain list for each `SharedList`. Their items are shared."""
        if isinstance(value, SharedList):
            empty: list[Any] = []
            return value.items.fold(lambda a, node: [*a, value.resolve(node.last)], empty, self)
        if type(value) is dict:
            return {key: self._listed(item) for key, item in value.items()}
        return list(map(self._listed, value)) if type(value) is list else value
