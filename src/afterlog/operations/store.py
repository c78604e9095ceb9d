"""`afterlog.Store`: every operation, as a method of one object."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, cast

from afterlog.config.settings import Settings
from afterlog.operations import run_lookup, traces
from afterlog.operations.context import StoreContext

# Each method imports its own operation, so that a command loads only the one that it runs.
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from datetime import tzinfo
    from pathlib import Path

    from afterlog.analysis.attempts import RuleCounts
    from afterlog.analysis.changes import Changes
    from afterlog.analysis.comparison import Comparison
    from afterlog.analysis.context_window.report import ContextReport
    from afterlog.analysis.cost import Cost, CostRow
    from afterlog.analysis.diff import RunDiff
    from afterlog.analysis.diff_attempts import AttemptDiff
    from afterlog.analysis.report import DayTotals, Report, ScopeTotals
    from afterlog.formats.otlp import Encoding
    from afterlog.importing.importer import OnProgress
    from afterlog.importing.result import ImportResult
    from afterlog.index.base import Index, Rows, RowStream
    from afterlog.model.catalog import EventType
    from afterlog.model.pushing import Pushed
    from afterlog.model.records import Status
    from afterlog.model.rows import Event, Run, Span
    from afterlog.model.trace import Trace
    from afterlog.model.verdicts import Checked, Checking, Diagnosis, Survey
    from afterlog.operations.doctor import Health
    from afterlog.operations.export import ExportFormat
    from afterlog.operations.filters import Filters
    from afterlog.operations.push import OnWait
    from afterlog.operations.reading.artifact import StoredArtifact
    from afterlog.operations.reading.check import Rules
    from afterlog.operations.reading.runs import Sort
    from afterlog.operations.reading.search import Hit, SearchKind
    from afterlog.operations.reading.transcript import Transcript
    from afterlog.operations.receive import Written
    from afterlog.operations.removal.results import Redaction, Removal
    from afterlog.operations.verify import Verification
    from afterlog.operations.watch import Change

_Request = TypeVar("_Request")
_Result = TypeVar("_Result")


class Store:
    """A store, opened for reading and upkeep. Each call first takes in what is new.

    Two kinds of argument recur:

    - `run` is a run's id, a unique prefix of one, the name that it had in `AFTERLOG_RUN`, or
      `latest`, which is the latest run of the current scope, or else of the store. Unless a method
      says otherwise, None is `latest`. An unknown run raises NotFoundError, and an ambiguous
      prefix UsageError.
    - `**filters` select runs, with the names of the commands' options: see `Filters`. A time is
      `2h`, `yesterday`, `last-week`, a date, a month or a datetime. `where` is a list such as
      `["user=u1", "cost>1"]`. A bad value raises UsageError, as does a label that no run has.

    Both errors are kinds of `afterlog.AfterlogError`. A method that needs the store's files raises
    UsageError if the store is a database.

    Args:
        path: A folder or a ClickHouse URL. Defaults to where afterlog would record from here.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._context = StoreContext(Settings.load(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection to the index."""
        self._context.index.close()

    @property
    def settings(self) -> Settings:
        """The settings, as they were when the store was opened."""
        return self._context.settings

    @property
    def index(self) -> Index:
        """The SQLite index, or the ClickHouse database."""
        return self._context.index

    @property
    def path(self) -> Path:
        """The store's folder. Raises UsageError if the store is a database."""
        return self._context.path

    @property
    def location(self) -> str:
        """The store's folder or address, for messages."""
        return self._context.location

    @property
    def catalog(self) -> Mapping[str, EventType]:
        """The built-in event types and the user's own, by name."""
        return self._context.catalog

    @property
    def skipped(self) -> dict[str, int]:
        """The number of unreadable lines in each file that an answer so far was read from."""
        return self._context.skipped

    def call(
        self, operation: Callable[[StoreContext, _Request], _Result], request: _Request
    ) -> _Result:
        """Run a function of `afterlog.operations` on this store, as the front ends do."""
        return operation(self._context, request)

    # Runs and their contents

    def scopes(self) -> list[str]:
        """Return the names of all scopes, sorted."""
        self.index.refresh()
        return sorted(run_lookup.scope_labels(self._context).values())

    def runs(
        self,
        *,
        status: Status | None = None,
        sort: Sort = "start",
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[Filters],
    ) -> list[Run]:
        """Return the matching runs, newest first.

        Args:
            status: Only runs with this status.
            sort: `start`, `cost`, `duration` or `tokens`. The largest comes first.
            limit: The most runs to return. Defaults to all.
            offset: How many of the first to pass over.
        """
        from afterlog.operations.reading.runs import RunsRequest, runs

        request = RunsRequest(status=status, sort=sort, limit=limit, offset=offset, filters=filters)
        return runs(self._context, request).runs

    def iter_runs(
        self, *, status: Status | None = None, sort: Sort = "start", **filters: Unpack[Filters]
    ) -> Iterator[Run]:
        """Return the same runs as `runs`, one at a time."""
        from afterlog.operations.reading.runs import RunsRequest, iter_runs

        return iter_runs(self._context, RunsRequest(status=status, sort=sort, filters=filters))

    def run_ids(self, start: str, limit: int) -> list[str]:
        """Return at most `limit` run ids that begin with `start`."""
        self.index.refresh()
        return run_lookup.ids_with_prefix(self._context, start, limit)

    def run(self, run: str | None = None) -> Run:
        """Return one run, with its status and totals."""
        return run_lookup.find_run(self._context, run)

    def trace(self, run: str | None = None, *, content: bool = False) -> Trace:
        """Return a run's spans and events, with those of the commands that ran inside it.

        Args:
            content: Load large values in full. Otherwise they are references with a preview.
        """
        return traces.find_trace(self._context, run, content=content)

    def span(self, span: str, run: str | None = None) -> Span:
        """Return one span of a run, with its values in full.

        Args:
            span: Its id, or a unique prefix.

        Raises:
            NotFoundError: The run has no such span.
        """
        trace = self.trace(run)
        return next(self.whole([trace.span(span)], trace))

    def whole(self, spans: Iterable[Span], trace: Trace | None = None) -> Iterator[Span]:
        """Return a copy of each span with its values in full, one at a time.

        Args:
            trace: The trace that the spans come from, to save loading it again.
        """
        return traces.with_full_values(self._context, spans, trace)

    def resolve(self, value: Any) -> Any:
        """Return a stored value with its content in place of each reference."""
        return traces.resolve_value(self._context, value)

    def events(
        self,
        *,
        run: str | None = None,
        types: Sequence[str] = (),
        source: str | None = None,
        tail: int | None = None,
        follow: bool = False,
        **filters: Unpack[Filters],
    ) -> Iterator[dict[str, Any]]:
        """Return records as they are stored, each with its `id`, in time order.

        Args:
            run: Only this run. Defaults to all runs.
            types: Globs for the record's type. Defaults to all types.
            source: A glob for the script or file that the record came from.
            tail: Only the last so many.
            follow: Go on to wait for new records, without end.
        """
        from afterlog.operations.reading.events import EventsRequest, iter_events

        request = EventsRequest(run=run, source=source, tail=tail, filters=filters)
        globs = [types] if isinstance(types, str) else types
        return iter_events(self._context, request, globs, follow)

    def artifacts(
        self, run: str | None = None, *, span: str | None = None, attempt: int | None = None
    ) -> list[StoredArtifact]:
        """Return a run's artifacts, without their content.

        Args:
            span: Only those in this span, or under it.
            attempt: Only those in the attempts with this number.
        """
        from afterlog.operations.reading.artifact import ArtifactRequest, list_artifacts

        return list_artifacts(self._context, ArtifactRequest(run=run, span=span, attempt=attempt))

    def artifact(
        self, run: str | None, name: str, *, span: str | None = None, attempt: int | None = None
    ) -> Any:
        """Return an artifact's text, bytes or JSON value. Of several with one name, the last.

        `span` and `attempt` are as in `artifacts`.

        Raises:
            NotFoundError: There is no artifact with this name.
        """
        from afterlog.operations.reading.artifact import ArtifactRequest, read_artifact

        request = ArtifactRequest(run=run, name=name, span=span, attempt=attempt)
        return read_artifact(self._context, request)

    def watch(self, *, run: str | None = None, scope: str | None = None) -> Iterator[Change]:
        """Return an endless iterator that never waits: each item is what changed since the last.

        Args:
            run: Only this run. Defaults to all runs.
            scope: Only this scope.
        """
        from afterlog.operations.watch import watch

        return watch(self._context, run=run, scope=scope)

    # Search and SQL

    def search(
        self,
        text: str,
        *,
        run: str | None = None,
        kind: SearchKind | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[Hit]:
        """Return a hit for each field and artifact that holds some text, newest first.

        Args:
            text: One phrase. Letter case, accents and terminal colours do not matter.
            run: Only this run, whose hits then come in time order. Defaults to all runs.
            kind: A kind of span, `event`, `artifact`, `prompt` or `reply`.
            limit: The most hits to return. Defaults to all.
        """
        from afterlog.operations.reading.search import SearchRequest, iter_hits

        request = SearchRequest(text=text, run=run, kind=kind, limit=limit, filters=filters)
        return list(iter_hits(self._context, request))

    def iter_search(
        self,
        text: str,
        *,
        run: str | None = None,
        kind: SearchKind | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Hit]:
        """Return the same hits as `search`, one at a time."""
        from afterlog.operations.reading.search import SearchRequest, iter_hits

        request = SearchRequest(text=text, run=run, kind=kind, filters=filters)
        return iter_hits(self._context, request)

    def sql(self, query: str, *, seconds: float = 10.0, limit: int | None = None) -> Rows:
        """Run a SELECT on the views `runs`, `spans` and `events`, and return its columns and rows.

        Args:
            seconds: The time limit.
            limit: The most rows to return. The result's `more` says if there were others.

        Raises:
            AfterlogError: The query is not valid, would change something, or took too long.
        """
        from afterlog.operations.reading.sql import SqlRequest, sql

        return sql(self._context, SqlRequest(query=query, seconds=seconds, limit=limit))

    def iter_sql(self, query: str, *, seconds: float = 10.0) -> RowStream:
        """Return the same rows as `sql`, to be read once. From ClickHouse, they are streamed."""
        from afterlog.operations.reading.sql import SqlRequest, iter_sql

        return iter_sql(self._context, SqlRequest(query=query, seconds=seconds))

    # Reports

    def report(
        self, run: str | None = None, *, agent: str | None = None, limit: int | None = None
    ) -> Report:
        """Return where a run's time went, what failed, and whether its attempts converge.

        Args:
            agent: Count only the spans with this agent tag.
            limit: The most series, attempts in a series and steps of the critical path to list.
                The totals always cover everything.

        Raises:
            NotFoundError: The run has no spans of that agent.
        """
        from afterlog.operations.reading.report import ReportRequest, report

        return report(self._context, ReportRequest(run=run, limit=limit, filters={"agent": agent}))

    def report_scope(
        self, scope: str | None = None, *, limit: int | None = None, **filters: Any
    ) -> Report:
        """Return one report of the runs of a scope, or of every scope.

        In this and the other reports, `agent` selects spans, and the other filters whole runs.

        Args:
            limit: As in `report`. Defaults to 100 series of 100 attempts.
        """
        from afterlog.operations.report_totals import report_of_many

        return report_of_many(self._context, _with_scope(scope, filters), limit)

    def report_scopes(self, **filters: Unpack[Filters]) -> list[ScopeTotals]:
        """Return the totals of each scope, the one with the latest run first.

        With neither `since` nor `until`, it covers the last 30 days. `since=None` is all time.
        """
        from afterlog.operations.reading.report import ScopesRequest, report_scopes

        return report_scopes(self._context, ScopesRequest(filters=filters)).scopes

    def report_days(
        self, scope: str | None = None, *, tz: tzinfo | None = None, **filters: Any
    ) -> list[DayTotals]:
        """Return the time split and the causes of failure for each day.

        Args:
            tz: The time zone of the days. Defaults to the local one.
        """
        from afterlog.operations.report_totals import totals_by_day

        return totals_by_day(self._context, _with_scope(scope, filters), tz)

    def report_rules(self, scope: str | None = None, **filters: Any) -> list[RuleCounts]:
        """Return a row for each rule that fired, and then for each in `[rules]` that never did."""
        from afterlog.operations.reading.report import RulesRequest, report_rules

        return report_rules(self._context, RulesRequest(filters=_with_scope(scope, filters))).rules

    def cost(
        self,
        by: str = "day",
        *,
        run: str | None = None,
        tz: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Cost:
        """Return the tokens and the cost of the model calls that began in the time range.

        Args:
            by: What each row stands for: `day`, `week`, `month`, `model`, `scope`, `run`, or the
                key of a label.
            run: Only this run. Defaults to all runs.
            tz: The time zone of the days, also those in `since` and `until`, such as `UTC`.
                Defaults to the local one.
            limit: The most rows to return. The total always covers everything.
        """
        from afterlog.operations.reading.cost import CostRequest, cost

        return cost(self._context, CostRequest(by=by, run=run, tz=tz, limit=limit, filters=filters))

    def iter_cost(
        self,
        by: str = "day",
        *,
        run: str | None = None,
        tz: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> tuple[Cost, Iterator[CostRow]]:
        """Return the result of `cost` without its rows, and the rows one at a time."""
        from afterlog.operations.reading.cost import CostRequest, iter_cost

        request = CostRequest(by=by, run=run, tz=tz, limit=limit, filters=filters)
        return iter_cost(self._context, request)

    def compare(
        self,
        by: str,
        *,
        baseline: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Comparison:
        """Return groups of runs with their figures, and how each differs from the first group.

        Args:
            by: The label whose values are the groups, or `name`, `model` or `agent`.
            baseline: The value to put first. Defaults to the first by name.
            limit: The most groups to return, the largest. Defaults to all.

        Raises:
            UsageError: No run has the label, or no matching run has the baseline's value.
        """
        from afterlog.operations.reading.compare import CompareRequest, compare

        request = CompareRequest(by=by, baseline=baseline, limit=limit, filters=filters)
        return compare(self._context, request)

    # Symptoms, checks and differences

    def why(self, run: str | None = None, **filters: Unpack[Filters]) -> Diagnosis:
        """Return the symptoms of a run or, with a filter, of every matching run, worst first.

        Raises:
            UsageError: Both a run and a filter are given.
        """
        from afterlog.operations.reading.why import WhyRequest, diagnose

        return diagnose(self._context, WhyRequest(run=run, filters=filters))

    def iter_why(self, run: str | None = None, **filters: Unpack[Filters]) -> Survey:
        """Return the same symptoms as `why`, and their counts, without holding them in memory."""
        from afterlog.operations.reading.why import WhyRequest, survey

        return survey(self._context, WhyRequest(run=run, filters=filters))

    def context(
        self, run: str | None = None, *, limit: int | None = None, **filters: Unpack[Filters]
    ) -> ContextReport:
        """Return what filled a run's context window and what each part cost, or the sums of many.

        Args:
            limit: The most rows in each list that is sorted by cost. Defaults to all.

        Raises:
            UsageError: Both a run and a filter are given.
        """
        from afterlog.operations.reading.context import ContextRequest, context

        return context(self._context, ContextRequest(run=run, filters=filters, limit=limit))

    def transcript(
        self,
        run: str | None = None,
        *,
        turn: int | None = None,
        prompts: bool = False,
        sub_agents: bool = False,
        all: bool = False,
    ) -> Transcript:
        """Return a run as a conversation: its `messages`, and the command to `resume` it.

        Args:
            turn: Only this turn. Each prompt begins one, and the first is 1.
            prompts: Only the person's prompts.
            sub_agents: Also the messages of sub-agents.
            all: Also those, thinking, what the agent injected, and whole arguments and results.

        Raises:
            NotFoundError: The run has no such turn.
        """
        from afterlog.operations.reading.transcript import TranscriptRequest, transcript

        request = TranscriptRequest(
            run=run, turn=turn, prompts=prompts, sub_agents=sub_agents, all=all
        )
        return transcript(self._context, request)

    def changes(self, run: str | None = None) -> Changes:
        """Return the `files` that a run edited, and the `commits` and `pull_requests` it made."""
        from afterlog.operations.reading.changes import ChangesRequest, changes

        return changes(self._context, ChangesRequest(run=run))

    def check(
        self, run: str | None = None, *, rules: Rules | None = None, **filters: Unpack[Filters]
    ) -> Checked:
        """Check a run or, with a filter, every matching run that is not still running.

        Args:
            rules: Rules with the keys of `[[check]]`. Defaults to those in afterlog.toml.

        Returns:
            The verdicts. The result is true only if something was checked and nothing failed.

        Raises:
            NotFoundError: There is no rule, or no run to check.
            UsageError: Both a run and a filter are given.
        """
        from afterlog.operations.reading.check import CheckRequest, check_all

        return check_all(self._context, CheckRequest(run=run, filters=filters), rules)

    def iter_check(
        self, run: str | None = None, *, rules: Rules | None = None, **filters: Unpack[Filters]
    ) -> Checking:
        """Return the same verdicts as `check`, a run at a time."""
        from afterlog.operations.reading.check import CheckRequest, check_each

        return check_each(self._context, CheckRequest(run=run, filters=filters), rules)

    def diff(self, a: str, b: str | None = None) -> RunDiff:
        """Return what changed from run `a` to run `b`, as one aligned tree.

        Raises:
            UsageError: `b` is left out, and `a` is itself the latest run.
        """
        from afterlog.operations.reading.diff import compare_runs

        return compare_runs(self._context, a, b)

    def diff_attempts(
        self,
        run: str | None,
        a: int,
        b: int,
        *,
        series: str | None = None,
        other_run: str | None = None,
    ) -> AttemptDiff:
        """Return how the briefs, answers, artifacts and findings of two attempts differ.

        Args:
            a: The first attempt's number.
            b: The second attempt's number.
            series: Which attempts, if the run has several series: a name, or an attempt's id.
            other_run: The run that holds attempt `b`. Defaults to the same run.

        Raises:
            AfterlogError: There is no such attempt, or several series have one.
        """
        from afterlog.operations.reading.diff import compare_attempts

        return compare_attempts(self._context, run, a, b, series, other_run)

    # Adding to the store

    def annotate(
        self,
        run: str | None,
        note: str,
        *,
        span: str | None = None,
        by: str | None = None,
        claim: bool = False,
    ) -> Event:
        """Add a note to a run, with the present time, and return its event.

        Args:
            span: The span that the note is about.
            by: Who wrote it.
            claim: Mark it as an agent's own account, which nothing has measured or checked.

        Raises:
            AfterlogError: The note is empty, or cannot be written.
        """
        from afterlog.operations.annotate import annotate

        return annotate(self._context, run, note, span=span, by=by, claim=claim)

    def decide(
        self,
        run: str | None,
        decision: str,
        reason: str | None = None,
        *,
        span: str | None = None,
        by: str | None = None,
    ) -> Event:
        """Add what an agent says that it decided, and why. It is as `annotate`, with `claim`."""
        from afterlog.operations.annotate import decide

        return decide(self._context, run, decision, reason, span=span, by=by)

    def score(
        self,
        run: str | None,
        name: str,
        value: float,
        comment: str | None = None,
        *,
        by: str | None = None,
    ) -> Event:
        """Add a number to a run, and return its event. The latest of a name counts.

        Args:
            name: What was measured, such as `helpful`.
            value: A finite number. True and False count as 1 and 0.
            comment: Why, in words.
            by: Who gave it.

        Raises:
            AfterlogError: The name or the value is not valid, or the score cannot be written.
        """
        from afterlog.operations.annotate import score

        return score(self._context, run, name, value, comment, by=by)

    def import_files(
        self,
        *paths: str | os.PathLike[str],
        scope: str | None = None,
        again: bool = False,
        on_progress: OnProgress | None = None,
    ) -> ImportResult:
        """Import what is new in some files and folders.

        Args:
            paths: Defaults to the transcripts of the coding agents on this machine.
            scope: The scope to put the runs in, in place of the one that each source names.
            again: Read from the start, restore what was deleted or lost, and take in any edits.
            on_progress: Called with the bytes that are done, and the bytes in all.

        Returns:
            The counts. A file that cannot be read is listed in its `problems`.
        """
        from afterlog.operations.import_files import import_files

        return import_files(
            self._context, *paths, scope=scope, again=again, on_progress=on_progress
        )

    def watch_files(
        self,
        *paths: str | os.PathLike[str],
        scope: str | None = None,
        on_progress: OnProgress | None = None,
    ) -> Iterator[ImportResult]:
        """Yield the result of `import_files` now, and whenever the files change, without end."""
        from afterlog.operations.import_files import watch_files

        return watch_files(self._context, *paths, scope=scope, on_progress=on_progress)

    def receive(self, body: bytes, *, scope: str | None = None) -> Written:
        """Mask and write records that another program sent, and return their count and runs.

        Args:
            body: afterlog's own records, as a JSON object, a list or NDJSON.
            scope: The scope for runs whose records name none.

        Raises:
            UsageError: The body is not valid. Nothing was written.
            ReadOnlyError: This store takes no records.
            AfterlogError: Writing failed. The same body can be sent again.
        """
        from afterlog.operations.receive import receive

        return receive(self._context, body, scope=scope)

    def receive_otlp(self, body: bytes, encoding: Encoding) -> dict[str, int]:
        """Write an OTLP export request, and return how many spans were rejected, by cause.

        `encoding` is `protobuf` or `json`. The errors are those of `receive`.
        """
        from afterlog.operations.receive import receive_otlp

        return receive_otlp(self._context, body, encoding)

    # Sending runs elsewhere

    def export(
        self, run: str | None = None, *, format: ExportFormat = "ndjson", content: bool = True
    ) -> Iterator[bytes]:
        """Return the bytes of one file that holds a run, in pieces.

        Args:
            format: `ndjson` for another afterlog store, or `otlp` for any tracing back end.
            content: If false, leave out all that recording with `AFTERLOG_CONTENT=0` would.
        """
        from afterlog.operations.export import export

        return export(self._context, run, format=format, content=content)

    def otlp_requests(
        self, run: str | None = None, *, encoding: Encoding = "protobuf"
    ) -> Iterator[bytes]:
        """Return a run as the bodies of OTLP export requests, of about a megabyte each."""
        from afterlog.operations.export import otlp_requests

        return otlp_requests(self._context, run, encoding=encoding)

    def push(self, url: str, *, patience: float = 60.0, on_wait: OnWait | None = None) -> Pushed:
        """Send what is new to ClickHouse or to an OTLP receiver, and return the counts.

        Args:
            url: `clickhouse://`, `clickhouses://` or `chdb://`, or `http(s)://` for OTLP.
            patience: How many seconds to keep trying while the server is unavailable.
            on_wait: Called with the reason and the seconds to wait, before each retry.

        Raises:
            AfterlogError: The server refused, or stayed unavailable. Pushing again goes on.
        """
        from afterlog.operations.push import push

        return push(self._context, url, patience=patience, on_wait=on_wait)

    def keep_pushing(self, url: str, *, on_wait: OnWait | None = None) -> Iterator[Pushed]:
        """Yield the result of `push` now, and whenever there is more. It never gives up."""
        from afterlog.operations.push import keep_pushing

        return keep_pushing(self._context, url, on_wait=on_wait)

    # Upkeep

    def doctor(self, *, scope: str | None = None) -> Health:
        """Read every file, and return what each scope holds and has lost, and any bad settings."""
        from afterlog.operations.doctor import doctor

        return doctor(self._context, scope=scope)

    def verify(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        seal: bool = False,
        digest: str | None = None,
    ) -> Verification:
        """Check that sealed files have not changed, and return a verdict for each file pair.

        Args:
            file: One `.ndjson` file. Defaults to all of the store's.
            seal: If every seal holds, add a new one to each pair. The result has its `digest`.
            digest: The digest of an earlier sealing, which must still be there.

        Raises:
            AfterlogError: `file` is not a file, or there is nothing to seal.
        """
        from afterlog.operations.verify import verify

        return verify(self._context, file, seal=seal, digest=digest)

    def prune(self, older_than: str, *, scope: str | None = None, dry_run: bool = False) -> Removal:
        """Delete the file pairs in which every run is over and old, and return what went.

        Args:
            older_than: An age, such as `30d`.
            scope: Only this scope.
            dry_run: Return what would be removed, and change nothing.
        """
        from afterlog.operations.removal.prune import prune

        return prune(self._context, older_than, scope=scope, dry_run=dry_run)

    def clear(self, scope: str, *, dry_run: bool = False) -> Removal:
        """Delete one scope, and return what went. `dry_run` is as in `prune`.

        Raises:
            NotFoundError: There is no such scope.
            UsageError: The name fits several scopes.
        """
        from afterlog.operations.removal.prune import clear

        return clear(self._context, scope, dry_run=dry_run)

    def delete(self, run: str, *, database: str | None = None, dry_run: bool = False) -> Removal:
        """Remove one run from every file, and return what went. Import does not bring it back.

        Args:
            database: A ClickHouse URL to remove it from as well.
            dry_run: Return what would be removed, and change nothing.
        """
        from afterlog.operations.removal.delete import delete

        return delete(self._context, run, database=database, dry_run=dry_run)

    def redact(
        self, secrets: Iterable[str] = (), *, database: str | None = None, dry_run: bool = False
    ) -> Redaction:
        """Apply today's masks to all that is stored, and return what was masked.

        Args:
            secrets: More texts to mask, wherever they are, now and in later imports.
            database: A ClickHouse URL to do the same in.
            dry_run: Return what would be masked, and change nothing.

        Raises:
            UsageError: A secret has under four characters. Nothing was changed.
        """
        from afterlog.operations.removal.redact import redact

        return redact(self._context, secrets, database=database, dry_run=dry_run)


def _with_scope(scope: str | None, filters: dict[str, Any]) -> Filters:
    """Return all the filters of a method that takes `scope` by position."""
    return cast("Filters", filters | {"scope": scope})
