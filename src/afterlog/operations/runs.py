"""Which runs a user's words mean."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import TypedDict, Unpack, get_args

from afterlog.model import scopes
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import derive_run_id
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now, parse_when
from afterlog.model.trace import resolve_run_status
from afterlog.operations.opening import Opening

When = str | datetime | None
"""A time: `2h`, `yesterday`, `last-week`, a date, or a datetime."""


class Filters(TypedDict, total=False):
    """What narrows a list. A run is inside a time range if any part of it is."""

    scope: str | None
    agent: str | None
    host: str | None
    since: When
    until: When


class Runs(Opening):
    """Listing runs, and finding one.

    `run` is always an id, a unique start of one, the name that it had in `AFTERLOG_RUN`, or None or
    `latest` for the latest run of the current scope, else of the store.
    """

    def scopes(self) -> list[str]:
        self.index.refresh()
        return sorted(self._labels().values())

    def runs(
        self,
        *,
        status: Status | None = None,
        limit: int | None = None,
        offset: int = 0,
        **filters: Unpack[Filters],
    ) -> list[Run]:
        """Runs, newest first. The filters are `scope`, `agent`, `host`, `since` and `until`."""
        return self._runs(self._where(**filters), _checked(status), limit, offset)

    def iter_runs(
        self, *, status: Status | None = None, **filters: Unpack[Filters]
    ) -> Iterator[Run]:
        """As `runs`, without holding them all."""
        return chain.from_iterable(self._pages(self._where(**filters), _checked(status)))

    def run_ids(self, start: str, limit: int) -> list[str]:
        """The ids that begin with these characters."""
        self.index.refresh()
        return self._ids(start, limit)

    def run(self, run: str | None = None) -> Run:
        self.index.refresh()
        return self._run(run)

    def _where(
        self,
        *,
        run: str | None = None,
        scope: str | None = None,
        agent: str | None = None,
        host: str | None = None,
        since: When = None,
        until: When = None,
    ) -> RunFilter:
        """Refresh the index, and turn a user's words into a filter."""
        since_us, until_us = (None if t is None else parse_when(t) for t in (since, until))
        self.index.refresh()
        keys = None if scope is None else scopes.matching(scope, self.index.scopes()) or [scope]
        where = RunFilter(
            runs=None if run is None else (self._run(run).id,),
            scopes=None if keys is None else tuple(map(_storable, keys)),
            since_us=since_us,
            until_us=until_us,
            agent=agent and _storable(agent),
            host=host and _storable(host),
        )
        self.skipped |= self.index.skipped(where)
        return where

    def _labels(self) -> dict[str, str]:
        """What to call each scope, by its key."""
        return scopes.labels(self.index.scopes())

    def _runs(
        self,
        where: RunFilter,
        status: Status | None = None,
        limit: int | None = None,
        offset: int = 0,
        priced: bool = True,
    ) -> list[Run]:
        # Only this machine knows whether an open run is alive, so those are filtered here.
        late = status is not None or where.since_us is not None
        extra = self.index.open_runs() if late else 0
        fetch = None if limit is None else offset + limit + extra
        runs = self._settled(self.index.runs(where, status, fetch), where, status)
        runs = runs[offset : None if limit is None else offset + limit]
        if priced:
            self._prices.price_runs(runs, self.index)
        return runs

    def _pages(self, where: RunFilter, status: Status | None) -> Iterator[list[Run]]:
        for page in self.index.pages(where, status):
            runs = self._settled(page, where, status)
            self._prices.price_runs(runs, self.index)
            yield runs

    def _settled(self, found: list[Run], where: RunFilter, status: Status | None) -> list[Run]:
        present, labels, since = now(), self._labels(), where.since_us or 0
        settled = (resolve_run_status(run, self.index.liveness, present) for run in found)
        runs = [run for run in settled if status in (None, run.status) and run.end_us >= since]
        for run in runs:
            run.scope = labels.get(run.scope, run.scope)
        return runs

    def _run(self, run: str | None) -> Run:
        found = self._run_meant(run)
        self.skipped |= self.index.skipped(RunFilter(runs=(found.id,)))
        return found

    def _run_meant(self, run: str | None) -> Run:
        if run is None or run == "latest":
            here = tuple(scopes.matching(self.settings.scope, self.index.scopes()))
            if found := self._runs(RunFilter(scopes=here), limit=1) or self._runs(
                RunFilter(), limit=1
            ):
                return found[0]
            raise NotFoundError(
                f"There are no runs in {self.location}. "
                "Record one with `afterlog run -- COMMAND`, or try `afterlog import`. "
                "If there should be some, `afterlog doctor` counts the lines that were skipped."
            )
        ids = self._ids(run, 4) if run.strip() else []
        ids = [run] if run in ids else ids or [derive_run_id("named", _storable(run))]
        if len(ids) > 1:
            some = ", ".join(one[: len(run) + 6] for one in ids)
            raise UsageError(
                f"Several runs start with {run!r}, such as {some}. Give more of the id."
            )
        if found := self._runs(RunFilter(runs=tuple(ids))):
            return found[0]
        raise NotFoundError(f"No run starts with {run!r} in {self.location}. See: afterlog runs")

    def _ids(self, start: str, limit: int) -> list[str]:
        """Our own ids are in lower case, but a line that another program wrote may have any."""
        word = _storable(start.strip())
        return self.index.run_ids(word, limit) or self.index.run_ids(word.lower(), limit)

    def _trees(self, hosts: Sequence[Run]) -> list[list[Run]]:
        """Each run, followed by the commands that ran inside it, however deep."""
        inside: dict[str | None, list[Run]] = {}
        found = hosts
        while ids := tuple({run.id for run in found if run.id not in inside}):
            inside |= {one: [] for one in ids}
            for run in (found := self._runs(RunFilter(sessions=ids))):
                inside[run.session].append(run)
        trees = [[host] for host in hosts]
        for tree in trees:
            for run in tree:  # it grows; only its host can close a circle
                tree += [one for one in inside[run.id] if one.id != tree[0].id]
        return trees


def _checked(status: Status | None) -> Status | None:
    if status is not None and status not in get_args(Status):
        raise UsageError(f"{status!r} is not a status. Use: {', '.join(get_args(Status))}.")
    return status


def _storable(text: str) -> str:
    """A user's word as the writer would have stored it."""
    return text.encode(errors="backslashreplace").decode()
