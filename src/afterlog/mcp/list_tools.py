"""The tools that find runs, records, text and rows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta

from afterlog.index.base import Rows
from afterlog.index.sql_views import VIEWS
from afterlog.mcp.operation_tool import OperationTool, tool_for
from afterlog.mcp.reply import WIDTH, Reply, call, plain
from afterlog.mcp.tool import Count, Skip, no_results
from afterlog.model.errors import NotFoundError
from afterlog.operations.reading.events import events
from afterlog.operations.reading.runs import runs
from afterlog.operations.reading.search import iter_hits, search
from afterlog.operations.reading.sql import sql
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


@tool_for(runs)
class ListRuns(OperationTool, kw_only=True):
    limit: Count = 20
    skip: Skip = 0

    def answer(self, store: Store) -> Reply:
        request = self.request(limit=self.limit + 1)
        listed = store.call(runs, request).runs
        if not listed and (request.filters or request.status or self.skip):
            return no_results("runs match", store)
        if not listed:
            how = "`afterlog import` in a shell reads agents' sessions, this one included."
            return no_results("runs yet", store, how)
        data, notes = self.page(
            listed, lambda rows: plain([runs_table(rows)]), self.skip, self.limit, "older runs"
        )
        if own := store.settings.run or session_of(os.environ).get("session_run"):
            with suppress(NotFoundError):
                notes.append(f"This server was started in a run: {call('why', store.run(own).id)}")
        first = next((run for run in listed if run.status in ("error", "crashed")), listed[0]).id
        return Reply(data, [*notes, f"Next: {call('why', first)} or {call('outline', first)}"])


@tool_for(events)
class Events(OperationTool, kw_only=True):
    """List the latest records in time order: events, and spans' starts, updates and ends.

    A line has the time, run, span, type and what happened.
    """

    tail: Annotated[Count, Meta(description="How many of the last to show.")] = 50
    skip: Annotated[Skip, Meta(description="In text, how many of the last to pass over.")] = 0
    whole: Annotated[bool, Meta(description="Every field in full, in place of a line.")] = False

    def answer(self, store: Store) -> Reply:
        def in_full(records: Sequence[dict[str, Any]]) -> Iterator[Block]:
            for record in records:
                yield from (*value_blocks(store.resolve(record)), Line())

        def view(newest_first: Sequence[dict[str, Any]]) -> str:
            records = newest_first[::-1]
            return plain(in_full(records) if self.whole else compact_lines(records, store.catalog))

        records = self.result(store, tail=self.skip + self.tail + 1).records
        if not (newest_first := records[::-1][self.skip :]):
            return no_results("records match", store)
        data, notes = self.page(newest_first, view, self.skip, self.tail, "earlier records")
        if "…" in data and not self.whole:
            notes.append("Left out: the text at each …. For every field in full, add whole=true.")
        return Reply(data, notes)


@tool_for(search)
class Search(OperationTool, kw_only=True):
    """Find a phrase in names, errors, prompts, outputs, events and artifacts.

    It can be part of a word or path, in any letter case; no character is special. Each hit names
    its span and field. Given a run, it also says which attempts lack the phrase.
    """

    limit: Count = 20
    skip: Skip = 0

    def answer(self, store: Store) -> Reply:
        request = self.request()
        run, filters = request.run, request.filters
        needed = None if run else self.skip + self.limit + 1
        all_hits = list(store.call(iter_hits, self.request(limit=needed, offset=0)))
        if not (hits := all_hits[self.skip :]):
            return no_results("hits", store, "The text is one phrase: try fewer words or filters.")
        attempts: list[Block] = []
        if run and not (self.skip or "since" in filters or "until" in filters):
            attempts += attempts_view(store.trace(run), all_hits)
        data, notes = self.page(
            hits,
            lambda rows: plain([*hits_view(rows, WIDTH), *attempts]),
            self.skip,
            self.limit,
            f"later hits, of {len(all_hits):,} in all" if run else "older hits",
        )
        if hit := next((hit for hit in hits if hit.run and hit.span), None):
            closer = call("span", hit.run or "", hit.span)
            notes.append(f"Only snippets are shown. For a hit's span, or one field of it: {closer}")
        return Reply(data, notes)


@tool_for(sql)
class Sql(OperationTool, kw_only=True):
    query: Annotated[str, Meta(description=f"{_COLUMNS} A result of one cell is shown in full.")]
    seconds: Annotated[float, Meta(gt=0, le=60, description="The time limit.")] = 10.0
    limit: Count = 100
    skip: Annotated[Skip, Meta(description="In text, how many rows to pass over.")] = 0

    def answer(self, store: Store) -> Reply:
        result = self.result(store, limit=self.skip + self.limit + 1)
        match rows := result.rows[self.skip :]:
            case []:
                return no_results("rows", store)
            case [(str(cell),)]:
                return Reply(plain(value_blocks({result.columns[0]: cell})))
        width = max(_SQL_WIDTH, self.max_tokens // len(rows))
        data, notes = self.page(
            rows,
            lambda page_rows: plain([rows_table(Rows(result.columns, list(page_rows)))], width),
            self.skip,
            self.limit,
            "later rows",
        )
        if "…" in data:
            notes.append("Left out: the text at each …. Select one cell alone to read it whole.")
        return Reply(data, notes)
