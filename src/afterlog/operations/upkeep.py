"""Keeping a store small, and sealed. These work on the files, so on this machine only."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from afterlog.model import scopes
from afterlog.model.errors import AfterlogError, NotFoundError, UsageError
from afterlog.model.rows import RunFilter
from afterlog.model.times import now, parse_age
from afterlog.model.units import plural
from afterlog.operations.reading import Reading
from afterlog.operations.removals import Kept, Removal
from afterlog.storage import paths
from afterlog.storage.lock import locked

if TYPE_CHECKING:
    from afterlog.operations.removing import Plan
    from afterlog.storage.seals import Verdict


class Verification(Struct):
    """`digest` stands for all the pairs, if they were just sealed."""

    pairs: "list[Verdict]"
    digest: str | None = None
    problem: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.problem or any(pair.problem for pair in self.pairs))


class Upkeep(Reading):
    def prune(self, older_than: str, *, scope: str | None = None, dry_run: bool = False) -> Removal:
        """Delete the file pairs in which every run is over, and is older than an age like `30d`."""
        from afterlog.operations import removing

        cutoff = now() - parse_age(older_than)
        with removing.exclusive(self.path, dry_run=dry_run):
            return removing.remove(self.path, self._prune_plan(cutoff, scope), dry_run)

    def clear(self, scope: str, *, dry_run: bool = False) -> Removal:
        """Delete one scope. Its name must be spelled out, and must fit no other."""
        from afterlog.operations import removing
        from afterlog.storage.removal import remove_if_empty

        with removing.exclusive(self.path, dry_run=dry_run):
            plan = self._clear_plan(scope)
            removal = removing.remove(self.path, plan, dry_run)
            for folder in () if dry_run else paths.scope_folders(self.path):
                if _is_folder_of(plan.scope or "", folder):
                    remove_if_empty(self.path / paths.TRACES / folder)
        return removal

    def verify(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        seal: bool = False,
        digest: str | None = None,
    ) -> Verification:
        """Check the seals of one file pair, or of all. With `seal`, add one to each if all hold.

        `digest` is one that an earlier sealing returned, and that must still be there.
        """
        from afterlog.storage import seals

        with _standing_still(self.path if file is None else self.settings.store):
            files = self._events_files(file)
            verdicts = [seals.verify(path) for path in files]
            result = Verification(verdicts)
            if digest is not None:
                result.problem = _digest_problem(verdicts, digest.strip().lower())
            if seal and result.ok:
                if not files:
                    raise NotFoundError(f"There is nothing to seal in {self.location}.")
                batch = seals.seal(verdicts)
                return Verification([seals.verify(path) for path in files], batch)
        return result

    def _prune_plan(self, cutoff: int, scope: str | None) -> "Plan":
        from afterlog.operations.removing import Plan, all_pairs, last_records
        from afterlog.operations.scope_parts import shared_runs

        everything = all_pairs(self.path)
        last = last_records(everything)
        running = {run.id for run in self.runs(status="running")}
        pairs = [pair for pair in everything if not pair.linked]
        if scope is not None:
            keys = scopes.matching(scope, {pair.scope for pair in pairs})
            pairs = [pair for pair in pairs if pair.scope in keys]
        old, kept = [], []
        for pair in pairs:
            newer = sum(last[run] >= cutoff or run in running for run in pair.runs if run)
            loose = pair.runs.get(None, 0) if pair.runs else pair.path.stat().st_mtime_ns // 1000
            if newer or loose >= cutoff:
                what = plural(newer, "newer or running run") if newer else "newer records"
                kept.append(Kept(pair.name, f"holds {what}"))
            else:
                old.append(pair)
        plan = Plan("prune", everything, (), idle=old, kept=kept)
        if scope is not None and old:  # what another project recorded under the same id stays
            names, plan.scope = {pair.name for pair in pairs}, old[0].scope
            others = [pair for pair in everything if pair.name not in names]
            runs = {run for pair in old for run in pair.runs if run}
            plan.parts = shared_runs(plan.scope, pairs, others, runs)
        return plan

    def _clear_plan(self, scope: str) -> "Plan":
        from afterlog.operations.removing import Plan, all_pairs
        from afterlog.operations.scope_parts import shared_runs

        pairs = all_pairs(self.path)
        key = self._one_scope(scope, set(map(paths.folder_scope, paths.scope_folders(self.path))))
        inside = [pair for pair in pairs if _is_folder_of(key, pair.path.parent.name)]
        names = {pair.name for pair in inside}
        others = [pair for pair in pairs if pair.name not in names]
        found = {run for pair in inside for run in pair.runs if run}
        found |= {run.id for run in self.index.runs(RunFilter(scopes=(key,)))}
        parts = shared_runs(key, inside, others, found)
        runs = found - parts.keys()
        whole = [pair for pair in inside if not pair.linked]
        idle = [pair for pair in others if pair.runs and pair.runs.keys() <= runs]
        idle = [pair for pair in idle if not pair.linked]
        return Plan("clear", pairs, runs, whole, idle, parts, key)

    def _one_scope(self, scope: str, folders: set[str]) -> str:
        self.index.refresh()
        labels = scopes.labels({*self.index.scopes(), *folders})
        keys = scopes.matching(scope, labels)
        if not keys:
            raise NotFoundError(f"{self.location} has no scope {scope!r}. See: afterlog doctor")
        if len(keys) > 1:
            names = " or ".join(sorted(labels[key] for key in keys))
            raise UsageError(f"{scope!r} fits {len(keys)} scopes. Say which: {names}.")
        return keys[0]

    def _events_files(self, file: str | os.PathLike[str] | None) -> list[Path]:
        if file is None:
            return paths.pairs(self.path)
        path = Path(file)
        if path.suffix == paths.CONTENT_SUFFIX:
            path = path.with_suffix(paths.EVENTS_SUFFIX)
        if not path.is_file():
            raise AfterlogError(f"{path} is not a file. Name a .ndjson file under traces/.")
        return [path]


@contextmanager
def _standing_still(store: Path) -> Iterator[None]:
    """Wait for any removal, in the middle of which a pair would look broken."""
    from afterlog.storage.removal import rejoin

    if not os.access(store / paths.TRACES, os.W_OK):
        yield
        return
    with locked(store, "import"):
        rejoin(store)
        yield


def _is_folder_of(scope: str, folder: str) -> bool:
    return folder == paths.scope_folder(scope) or paths.folder_scope(folder) == scope


def _digest_problem(verdicts: "list[Verdict]", digest: str) -> str | None:
    """Anyone who can write the files can write the event of a rewrite, so it cannot vouch."""
    from afterlog.storage import seals

    if seals.includes(verdicts, digest):
        return None
    if rewrite := seals.rewrite_of(verdicts, digest):
        return (
            f"`afterlog {rewrite.by}` rewrote a pair at {rewrite.at}, so the digest {digest} no "
            "longer covers it. If that was you, get a new one: afterlog verify --seal"
        )
    return f"No seal has the digest {digest}: a seal or a sealed file is gone."
