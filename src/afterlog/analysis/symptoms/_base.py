"""What a symptom's module declares, and what its finder is given."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from afterlog.analysis.evidence import inspect_command
from afterlog.analysis.failures import Failures
from afterlog.analysis.roles import Resolve, Roles
from afterlog.config.symptoms import SymptomSettings
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

T = TypeVar("T")

ABANDONED_AFTER_MS = 12 * 3600 * 1000
"""An imported session that has been silent in mid-turn for this long was closed, and is over."""


class Threshold(NamedTuple, Generic[T]):
    """A key that users can set under `[symptoms]`. msgspec validates its value against `type`."""

    key: str
    type: Any
    default: T


class Context:
    """One run, and all else that a finder may need to examine it.

    Attributes:
        trace: The run, with the commands that ran inside it.
        roles: Tells which spans edit code and which verify it.
        silent_ms: For a run that has not ended, the time since its last record.
        resolve_history: Loads a long chat's messages without repeating those that calls share.
    """

    def __init__(
        self,
        trace: Trace,
        settings: SymptomSettings,
        roles: Roles,
        silent_ms: float = 0,
        resolve_history: Resolve | None = None,
    ) -> None:
        self.trace = trace
        self.roles = roles
        self.silent_ms = silent_ms
        self.resolve_history = resolve_history
        self._settings = settings
        self._cache: dict[object, Any] = {}

    @cached_property
    def failures(self) -> Failures:
        """Which of the run's spans failed, and why."""
        return Failures(self.trace, self.roles.resolve)

    @property
    def is_abandoned(self) -> bool:
        """Whether the run is an imported session that stopped in mid-turn, and will not go on."""
        is_imported = self.trace.run.status == "unfinished" and self.trace.root.origin is not None
        return is_imported and self.silent_ms >= ABANDONED_AFTER_MS

    def threshold(self, threshold: Threshold[T]) -> T:
        """Return the user's value for a threshold, or else its default."""
        value: T = getattr(self._settings, threshold.key)
        return value

    def cached(self, compute: Callable[["Context"], T]) -> T:
        """Return `compute(self)`, which is called only once however many finders ask for it."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        result: T = self._cache[compute]
        return result


class SymptomType(Struct, frozen=True, kw_only=True):
    """A kind of symptom.

    Attributes:
        name: Its name in output, in `[symptoms]` and in `no_symptoms`.
        rank: Lower ranks are worse, and are listed first.
        description: A sentence for the help text.
        find: Yields the symptoms of this kind in one run.
        thresholds: The settings that `find` reads.
        severe: Whether it is shown as an error rather than as a warning.
        repeats: Worse kinds that can report the same fact. A symptom is left out if one of those
            already names its first span.
        on_by_default: If false, it is looked for only where `enable` or a rule names it.
    """

    name: str
    rank: int
    description: str
    find: Callable[[Context], Iterable[Symptom]]
    thresholds: tuple[Threshold[Any], ...] = ()
    severe: bool = False
    repeats: tuple[str, ...] = ()
    on_by_default: bool = True

    def report(self, message: str, spans: Sequence[Span], command: str = "show") -> Symptom:
        """Return a symptom of this kind.

        Args:
            message: One sentence that says what happened.
            spans: The spans that show it, starting with the one to look at. At least one.
            command: The afterlog command to suggest for a closer look.
        """
        run, ids = spans[0].run, list(dict.fromkeys(span.id for span in spans))
        suggestion = inspect_command(command, run, ids if command == "show" else ())
        return Symptom(self.name, message, ids, run, suggestion)
