"""The results of `why` and `check`."""

from typing import Literal

from msgspec import Struct

from afterlog.model.rows import Run


class Symptom(Struct, frozen=True, gc=False):
    """Something that is wrong with a run.

    Attributes:
        symptom: The name of its kind, such as `loop`.
        message: One sentence that says what happened.
        spans: The ids of the spans that show it.
        run: The run's id.
        command: An afterlog command for a closer look.
    """

    symptom: str
    message: str
    spans: list[str]
    run: str
    command: str


class Diagnosis(Struct, frozen=True):
    """The runs that were examined, newest first, and their symptoms, worst first."""

    runs: list[Run]
    symptoms: list[Symptom]


class Verdict(Struct, frozen=True, gc=False):
    """The result of checking one rule against one run.

    It is `unknown` if the trace lacks what it takes to tell, and `skipped` if the run has nothing
    for the rule to check.
    """

    rule: str
    result: Literal["passed", "broken", "unknown", "skipped"]
    message: str
    spans: list[str]
    run: str
    command: str

    @property
    def failed(self) -> bool:
        return self.result in ("broken", "unknown")


class Checked(Struct, frozen=True):
    """The verdicts on some runs, newest run first."""

    runs: list[Run]
    verdicts: list[Verdict]

    @property
    def passed(self) -> bool:
        """Whether at least one rule passed, and none failed."""
        checked = any(verdict.result == "passed" for verdict in self.verdicts)
        return checked and not any(verdict.failed for verdict in self.verdicts)

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert store.check()` cannot pass by mistake."""
        return self.passed
