"""Reading transcripts again because their reader has improved, so that stored runs gain from it."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from afterlog.config.settings import Privacy
from afterlog.formats.base import RunLocation
from afterlog.formats.source import Source
from afterlog.importing.reimport import Items, Reimport
from afterlog.model.records import StoredRecord
from afterlog.model.scopes import join_key
from afterlog.model.times import from_datetime, parse_timestamp
from afterlog.model.values import NOT_STORED
from afterlog.storage import paths, redacted, rewrite, seals
from afterlog.storage.content_file import cited_by
from afterlog.storage.encoding import without_content
from afterlog.storage.masking.masker import RULE_NAMES
from afterlog.storage.removed import removed_from

_MARKER = re.compile(rb"\[masked: ([^\]\"\\]{1,200})\]")
_CONTENT_FIELDS = ("prompt", "input", "output")


class _StoredRun(Struct):
    """How a run was imported.

    Attributes:
        scope: The key of its scope.
        began_us: The time of its first imported record.
        content: Whether its records have content. Some may, and some may not.
        masks: The names of the rules and variables that masked parts of it.
        is_sealed: Whether any of its records are in a pair that has a seal.
    """

    scope: str
    began_us: int
    content: set[bool] = set()
    masks: set[str] = set()
    is_sealed: bool = False


class Upgrade(Reimport):
    """A reimport that the user did not ask for, and so may store nothing that was kept out.

    Each run stays in its scope. One that is not in the store stays out. One that was stored under
    privacy settings that cannot be repeated now, such as with a secret variable, stays as it is.
    So does one in a sealed pair, since the digest that the user keeps would no longer verify.

    Args:
        store: The store's folder.
        privacy_at: Returns the privacy settings of a session.

    Attributes:
        kept: The runs that stayed as they were because of their privacy settings or a seal.
    """

    def __init__(self, store: Path, privacy_at: Callable[[RunLocation], Privacy]) -> None:
        super().__init__(store)
        self.kept: set[str] = set()
        self._privacy_at = privacy_at

    def follow(self, items: Items, source: Source, seen: int) -> Items:
        """Yield only what may be stored of a source's items, in the scopes that its runs have."""
        return super().follow(self._select(items, source, seen), source, seen)

    def _select(self, items: Items, source: Source, seen: int) -> Items:
        removed = {run for run, _ in removed_from(self._store).runs}
        run: str | None = None
        for item in items:
            if isinstance(item, RunLocation):
                location, run, privacy = item, None, self._privacy_at(item)
                continue
            if item.run != run:
                stored = self._runs.get((run := item.run) or "")
                yield replace(location, scope=stored.scope) if stored else location
                can_replace = self._can_replace([run or "", *source.misfiled], privacy)
            if 0 < seen <= source.offset:  # the file has grown since it was imported
                yield item
            elif not stored or (run in removed and parse_timestamp(item.ts) < stored.began_us):
                continue
            elif can_replace:
                yield without_content(item) if False in stored.content else item
            else:
                self.kept.add(run or "")

    def _can_replace(self, runs: list[str], privacy: Privacy) -> bool:
        """Return whether these runs are unsealed, and the settings hide what was hidden in them."""
        known = {*RULE_NAMES, redacted.RULE, *(name for name, _ in privacy.patterns)}
        return all(
            not run.is_sealed
            and run.masks <= known
            and (True not in run.content or run.content == {privacy.content})
            for run in filter(None, map(self._runs.get, runs))
        )

    @cached_property
    def _runs(self) -> dict[str, _StoredRun]:
        runs: dict[str, _StoredRun] = {}
        for events in paths.pairs(self._store):
            cited: defaultdict[str, set[str]] = defaultdict(set)
            with rewrite.read_pair(events) as pair:
                for text, record in pair.records:
                    if record.origin == "import" and record.run:
                        _note(runs, record, text, paths.folder_scope(events.parent.name))
                        cited[record.run] |= cited_by(record) if b"sha256" in text else set()
                is_sealed = any(seals.seals_in(events))
                for run, keys in cited.items():
                    runs[run].is_sealed |= is_sealed
                    for key in pair.content.needed(keys):
                        runs[run].masks.update(_mask_names(pair.content.fetch(key) or b""))
        return runs


def _note(runs: dict[str, _StoredRun], record: StoredRecord, text: bytes, scope: str) -> None:
    at_us, data = from_datetime(record.ts), record.data or {}
    run = runs.setdefault(record.run or "", _StoredRun(scope, at_us))
    run.began_us = min(run.began_us, at_us)
    run.masks.update(_mask_names(text))
    run.content.update(data[key] != NOT_STORED for key in _CONTENT_FIELDS if key in data)
    if record.scope is not None:  # a long one is cut in its folder's name
        run.scope = join_key(record.scope, record.project)


def _mask_names(text: bytes) -> list[str]:
    return [name.decode(errors="replace") for name in _MARKER.findall(text)]
