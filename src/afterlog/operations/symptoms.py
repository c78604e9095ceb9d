"""What is wrong with a run, and whether it keeps the user's rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from msgspec import msgpack
from msgspec.structs import replace

from afterlog.config.files import FILE_NAME
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import hash_text
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now
from afterlog.operations.pages import pages
from afterlog.operations.reading import Reading
from afterlog.operations.runs import Filters

if TYPE_CHECKING:
    from afterlog.analysis.symptoms import Examined
    from afterlog.model.surveys import Checking, Survey
    from afterlog.model.verdicts import Checked, Diagnosis

T = TypeVar("T")
Rules = Sequence[Mapping[str, Any]]
_Tree = list[Run]
"""A run, and then the commands that ran inside it."""


class Symptoms(Reading):
    """With a filter such as `scope` or `since`, these take every run that fits, not one.

    A run is read as `trace` gives it, with the commands that ran inside it.
    """

    def why(self, run: str | None = None, **filters: Unpack[Filters]) -> "Diagnosis":
        """The symptoms of a run, worst first. A healthy run has none."""
        from afterlog.model.verdicts import Diagnosis
        from afterlog.operations.surveys import survey

        examined = list(self._examined(run, filters))
        found = survey(examined, self._run).found
        return Diagnosis([one for one, _ in examined], [symptom for _, symptom in found])

    def iter_why(self, run: str | None = None, **filters: Unpack[Filters]) -> "Survey":
        """As `why`, without holding every run and symptom."""
        from afterlog.operations.surveys import survey

        return survey(self._examined(run, filters), self._run)

    def check(
        self, run: str | None = None, *, rules: Rules | None = None, **filters: Unpack[Filters]
    ) -> "Checked":
        """Hold a run against the `[[check]]` rules, or against `rules` with the same keys.

        Of many runs, those that are still running are left out. With no rule or no run to check,
        it raises NotFoundError.
        """
        from afterlog.model.verdicts import Checked

        whole = Checked([], [])
        for part in self.iter_check(run, rules=rules, **filters):
            whole.runs.extend(part.runs)
            whole.verdicts.extend(part.verdicts)
        return whole

    def iter_check(
        self, run: str | None = None, *, rules: Rules | None = None, **filters: Unpack[Filters]
    ) -> "Checking":
        """As `check`, a run at a time."""
        from afterlog.analysis.checks import Checker
        from afterlog.analysis.checks.rules import parse_rule, read_rules
        from afterlog.analysis.roles import Roles
        from afterlog.analysis.symptoms import symptom_settings
        from afterlog.model.surveys import Checking
        from afterlog.model.verdicts import Checked, Verdict

        wanted = read_rules(self.settings) if rules is None else [*map(parse_rule, rules)]
        settings = symptom_settings(self.settings)
        roles = Roles(settings, self.resolve)

        def look_at(tree: _Tree) -> list[Verdict]:
            if not wanted:
                raise NotFoundError(
                    f"There are no rules, so nothing was checked. Add a [[check]] to {FILE_NAME} "
                    f"in {self.settings.cwd} or above it. See: afterlog check --help"
                )
            return Checker(self._nest(tree), settings, roles, self.resolve).check(wanted)

        question = ("check", settings, wanted)
        found = self._answers(run, filters, question, look_at, list[Verdict], running=False)
        parts = (Checked([one], verdicts) for one, verdicts in found)
        if (first := next(parts, None)) is None:
            raise NotFoundError(f"No finished run fits in {self.location}, so none was checked.")
        return Checking(chain([first], parts))

    def _examined(self, run: str | None, filters: Filters) -> "Iterator[tuple[Run, Examined]]":
        from afterlog.analysis.roles import Roles
        from afterlog.analysis.symptoms import Examined, examine, symptom_settings

        settings = symptom_settings(self.settings)
        roles = Roles(settings, self.resolve)

        def look_at(tree: _Tree) -> Examined:
            return examine(self._nest(tree), settings, roles, self._silent_ms(tree))

        return self._answers(run, filters, ("why", settings), look_at, Examined, running=True)

    def _silent_ms(self, tree: _Tree) -> float:
        """A running run ends at the present once settled, so its last sign of life is read anew."""
        if tree[0].status not in ("running", "unfinished"):
            return 0
        stored = self.index.runs(RunFilter(runs=tuple(run.id for run in tree)))
        return (now() - max((run.end_us for run in stored), default=0)) / 1000

    def _answers(
        self,
        run: str | None,
        filters: Filters,
        question: object,
        look_at: Callable[[_Tree], T],
        shape: type[T],
        running: bool,
    ) -> Iterator[tuple[Run, T]]:
        """Newest first. The index keeps the answers that the clock cannot change."""
        if all(value is None for value in filters.values()):
            (tree,) = self._trees([self.run(run)])
            yield tree[0], look_at(tree)
            return
        if run is not None:
            raise UsageError("Give either a run, or a scope and a time to pick many runs by.")
        where = self._where(**filters)
        self._prices.reload()
        asked = ascii((question, self._prices.edition))
        decode = msgpack.Decoder(dict[str, shape]).decode  # type: ignore[valid-type]

        def make(trees: list[_Tree]) -> bytes:
            return msgpack.encode({tree[0].id: look_at(tree) for tree in trees})

        def picked(where: RunFilter) -> list[Run]:
            return [one for one in self._runs(where) if running or one.status != "running"]

        for page in pages(self.index, where, newest_first=True):
            runs = picked(page.where)
            if named := tuple({one.session for one in runs if one.session}):
                hosts = picked(replace(where, runs=named))  # which may be on other pages
                sessions = {one.id: one for one in hosts if not one.session}
                runs = [one for one in runs if not _began_in(one, sessions)]
            trees = list(map(_without_latecomers, self._trees(self._newest_first(runs))))
            kept = {}
            if over := list(filter(_is_over, trees)):
                these = RunFilter(runs=tuple(one.id for tree in over for one in tree))
                key = f"answers {hash_text(asked, page.key)}"
                kept = decode(self.index.memo(key, these, partial(make, over)))
            for tree in trees:
                yield tree[0], kept[tree[0].id] if tree[0].id in kept else look_at(tree)

    def _newest_first(self, runs: list[Run]) -> list[Run]:
        """A run that names a session stands by it, so the order is the same however pages fall."""
        named = tuple({run.session for run in runs if run.session})
        sessions = self.index.runs(RunFilter(runs=named)) if named else []
        starts: dict[str | None, int] = {run.id: run.start_us for run in sessions}

        def place(run: Run) -> tuple[int, int, str]:
            return -min(run.start_us, starts.get(run.session, run.start_us)), -run.start_us, run.id

        return sorted(runs, key=place)


def _began_in(run: Run, sessions: Mapping[str, Run]) -> bool:
    """A session records nothing while it waits for a command, so an open one is not over."""
    if not (session := sessions.get(run.session or "")):
        return False
    return session.status == "unfinished" or run.start_us <= session.end_us


def _without_latecomers(tree: _Tree) -> _Tree:
    """A command that began after its session had ended is examined by itself."""
    kept = {tree[0].id: tree[0]}
    for run in tree[1:]:
        if _began_in(run, kept):
            kept[run.id] = run
    return list(kept.values())


def _is_over(tree: _Tree) -> bool:
    return tree[0].status != "unfinished" and all(run.status != "running" for run in tree)
