"""The tools that find runs, records, text and rows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta

from afterlog.index.base import Rows
from afterlog.index.sql_views import VIEWS
from afterlog.mcp.reply import WIDTH, Reply, call, plain
from afterlog.mcp.tool import Count, OnlyRun, Picker, Reader, Skip, nothing
from afterlog.model.errors import NotFoundError
from afterlog.model.records import Status
from afterlog.operations.reading.search import SearchKind
from afterlog.operations.store import Store
from afterlog.recording.command.session import session_of
from afterlog.render.detail import value_blocks
from afterlog.render.events import compact_lines
from afterlog.render.runs import runs_table
from afterlog.render.search import attempts_view, hits_view
from afterlog.render.sql import rows_table
from afterlog.render.text import Block, Line

_SQL_WIDTH = 400
_COLUMNS = " ".join(f"{view}({', '.join(columns)})." for view, columns in VIEWS.items())


class ListRuns(Picker, kw_only=True):
    """List recorded runs, newest first, with id, status, duration, tokens and cost."""

    status: Status | None = None
    limit: Count = 20
    skip: Skip = 0

    def answer(self, store: Store) -> Reply:
        filters = self.filters("status")
        runs = store.runs(limit=self.limit + 1, offset=self.skip, **filters)
        if not runs and (filters or self.skip):
            return nothing("runs match", store)
        if not runs:
            how = "`afterlog import` in a shell reads agents' sessions, this one included."
            return nothing("runs yet", store, how)
        data, notes = self.page(
            runs, lambda some: plain([runs_table(some)]), self.skip, self.limit, "older runs"
        )
        if own := store.settings.run or session_of(os.environ).get("session_run"):
            with suppress(NotFoundError):
                notes.append(f"This server was started in a run: {call('why', store.run(own).id)}")
        first = next((run for run in runs if run.status in ("error", "crashed")), runs[0]).id
        return Reply(data, [*notes, f"Next: {call('why', first)} or {call('outline', first)}"])


class Events(Picker, kw_only=True):
    """List the latest records in time order: events, and spans' starts, updates and ends.

    A line has the time, run, span, type and what happened.
    """

    run: OnlyRun = None
    type: Annotated[
        str | None, Meta(description="Globs, with commas between: guard.*,span.end,annotation")
    ] = None
    source: Annotated[str | None, Meta(description="A glob for the script or file behind it.")] = (
        None
    )
    tail: Annotated[Count, Meta(description="How many of the last to show.")] = 50
    skip: Annotated[Skip, Meta(description="How many of the last to pass over.")] = 0
    whole: Annotated[bool, Meta(description="Every field in full, in place of a line.")] = False

    def answer(self, store: Store) -> Reply:
        def in_full(records: Sequence[dict[str, Any]]) -> Iterator[Block]:
            for record in records:
                yield from (*value_blocks(store.resolve(record)), Line())

        def view(latest: Sequence[dict[str, Any]]) -> str:
            records = latest[::-1]
            return plain(in_full(records) if self.whole else compact_lines(records, store.catalog))

        records = store.events(
            types=[glob.strip() for glob in self.type.split(",")] if self.type else (),
            tail=self.skip + self.tail + 1,
            **self.filters("run", "source"),
        )
        if not (latest := list(records)[::-1][self.skip :]):
            return nothing("records match", store)
        data, notes = self.page(latest, view, self.skip, self.tail, "earlier records")
        if "…" in data and not self.whole:
            notes.append("Left out: the text at each …. For every field in full, add whole=true.")
        return Reply(data, notes)


class Search(Picker, kw_only=True):
    """Find a phrase in names, errors, prompts, outputs, events and artifacts.

    It can be part of a word or path, in any letter case; no character is special. Each hit names
    its span and field. Given a run, it also says which attempts lack the phrase.
    """

    text: str
    run: OnlyRun = None
    kind: SearchKind | None = None
    limit: Count = 20
    skip: Skip = 0

    def answer(self, store: Store) -> Reply:
        filters = self.filters("run", "kind")
        most = None if self.run else self.skip + self.limit + 1
        found = store.search(self.text, limit=most, **filters)
        if not (hits := found[self.skip :]):
            return nothing("hits", store, "The text is one phrase: try fewer words or filters.")
        verdicts: list[Block] = []
        if self.run and not (self.skip or self.since or self.until):
            verdicts += attempts_view(store.trace(self.run), found)
        data, notes = self.page(
            hits,
            lambda some: plain([*hits_view(some, WIDTH), *verdicts]),
            self.skip,
            self.limit,
            f"later hits, of {len(found):,} in all" if self.run else "older hits",
        )
        if hit := next((hit for hit in hits if hit.run and hit.span), None):
            closer = call("span", hit.run or "", hit.span)
            notes.append(f"Only snippets are shown. For a hit's span, or one field of it: {closer}")
        return Reply(data, notes)


class Sql(Reader, kw_only=True):
    """Run one read-only SQLite SELECT on the views runs, spans and events.

    `data` is JSON. A large value in it is a reference, which whole(x) resolves, as in
    whole(json_extract(data, '$.output')). A result of one cell is shown in full. A store in
    ClickHouse takes that dialect instead.
    """

    query: Annotated[str, Meta(description=_COLUMNS)]
    seconds: Annotated[float, Meta(gt=0, le=60, description="The time limit.")] = 10.0
    limit: Count = 100
    skip: Skip = 0

    def answer(self, store: Store) -> Reply:
        result = store.sql(self.query, seconds=self.seconds, limit=self.skip + self.limit + 1)
        match rows := result.rows[self.skip :]:
            case []:
                return nothing("rows", store)
            case [(str(cell),)]:
                return Reply(plain(value_blocks({result.columns[0]: cell})))
        width = max(_SQL_WIDTH, self.max_tokens // len(rows))
        data, notes = self.page(
            rows,
            lambda some: plain([rows_table(Rows(result.columns, list(some)))], width),
            self.skip,
            self.limit,
            "later rows",
        )
        if "…" in data:
            notes.append("Left out: the text at each …. Select one cell alone to read it whole.")
        return Reply(data, notes)
