"""`redact` on a ClickHouse database, whichever hosts pushed to it."""

from collections import Counter
from contextlib import closing

import msgspec

from afterlog.importing.redaction import NewContent
from afterlog.index.clickhouse import content
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.removal import Remover
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.model.values import REF
from afterlog.operations.removal.masks import Masks
from afterlog.operations.removal.results import DatabaseChange, Redaction
from afterlog.storage import paths
from afterlog.storage.content_file import cited_by


def redact_database(url: str, masks: Masks, result: Redaction) -> None:
    """Mask the database's records, and add to `result` what that changed."""
    with closing(Remover(Engine(url))) as remover:
        job = _DatabaseRedactor(remover, masks, result.dry_run)
        for group in remover.runs():
            for run in group:
                job.redact(run)
        if not result.dry_run:
            job.finish()
    result.database = DatabaseChange(remover.location, len(job.runs), job.records)
    result.rules = result.rules or dict(job.rules.most_common())
    result.pushed = [place for place in result.pushed if place != remover.location]


class _DatabaseRedactor:
    """Masks the runs one by one. All new rows are written before any old one is deleted."""

    def __init__(self, remover: Remover, masks: Masks, dry_run: bool) -> None:
        self._remover, self._masks, self._dry_run = remover, masks, dry_run
        self._fetcher = content.ContentFetcher(remover.engine)
        self.runs: set[str] = set()
        self.records = 0
        self.rules: Counter[str] = Counter()
        self._old_rows: list[int] = []
        self._old_content: set[str] = set()
        names = remover.engine.column("SELECT DISTINCT scope FROM record_rows")
        masked = {name: masks.redactor(None, name).value(name) for name in names}
        self._scopes = {name: new for name, new in masked.items() if new != name}

    def redact(self, run: RunRecords) -> None:
        for _, record in run.lines:
            self._masks.observe(record)
        redactor = self._masks.redactor(run.run, run.scope)
        self._fetcher.expect(run.lines)
        fetch, new_content, new = self._fetcher.get, NewContent(), {}
        if redactor.learn(run.lines, fetch):
            for index, text in redactor.redact(run.lines, fetch, new_content, self.rules).items():
                new[run.lines[index][0]] = text
                self._old_content |= cited_by(run.lines[index][1])
        self.records += len(new)
        if new and run.run:
            self.runs.add(run.run)
        if (new or self._scopes) and not self._dry_run:
            content.send(self._remover.engine, new_content.lines.values())
            if old := self._remover.replace(run.run, new, self._scopes):
                self._old_rows += old
                self.runs.update([run.run] if run.run else [])

    def finish(self) -> None:
        """Delete the rows and content that were replaced, and summarise the runs again."""
        remover = self._remover
        remover.drop_summaries(self.runs)
        remover.drop_records(self._old_rows)
        remover.restore_summaries()
        remover.drop_progress([paths.scope_folder(scope) for scope in self._scopes])
        remover.drop_content(
            self._old_content | {k for k, line in remover.uncited() if self._holds_secret(line)}
        )
        remover.purge()

    def _holds_secret(self, line: bytes) -> bool:
        """Check content that no record cites. What is clean may be from a push under way."""
        try:
            stored = msgspec.json.decode(line)
            value = _without_references(stored["value"])
            if stored[REF] == "bytes":
                value = msgspec.convert(value, bytes)
        except (ValueError, KeyError, RecursionError):
            return True
        return bool(self._masks.redactor(None, "").value(value) != value)


def _without_references(value: object) -> object:
    """Drop the `$` keys: a masker would escape a reference, but only its preview can leak."""
    if type(value) is list:
        return list(map(_without_references, value))
    if type(value) is dict:
        return {k: _without_references(v) for k, v in value.items() if not k.startswith("$")}
    return value
