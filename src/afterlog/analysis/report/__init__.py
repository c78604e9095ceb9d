"""The types of a report. Times are microseconds here, and milliseconds in JSON."""

from typing import Any

from msgspec import Struct

from afterlog.analysis.attempts import RuleCounts, Series
from afterlog.analysis.timing import Split
from afterlog.model.json_output import JsonStruct


class Group(JsonStruct):
    """The calls of one verb, stage or agent. `name` is None for those with no stage or no tag.

    A verb's `total_us` adds up its calls, with what ran inside them. That of a stage or an agent
    is its part of the wall time, without the idle time. The median and the p95 are of the calls
    that ended.
    """

    name: str | None
    calls: int
    total_us: int
    median_us: int | None
    p95_us: int | None
    wait_us: int
    failures: int
    cancelled: int


class Verb(Group):
    """The calls that have an agent tag, and those that have none, are separate rows."""

    kind: str
    tagged: bool


class Step(JsonStruct):
    """`duration_us` is the span's time in the list that it is in; `total_us`, its whole length."""

    run: str
    span: str
    name: str
    kind: str
    status: str
    argument: str | None
    output_tokens: int | None
    likely_permission_wait: bool
    duration_us: int
    total_us: int


class Path(Struct):
    """A critical path: how many `steps` it has, and the `longest` of them in order."""

    steps: int = 0
    longest: list[Step] = []


class Cause(JsonStruct):
    """Failures that have one fix. The latest is the example, and `run` and `span` say where it is.

    Attributes:
        runs: How many runs or sessions it hit.
        lost_us: Its part of the report's `failed_us`.
        verbs: How many times each tool or model failed of it.
        commands: The same for the commands of failed checks, by their first words.
        rules: In how many of the failures each rule of a linter or a compiler was broken.
        advice: What would prevent it, if that is known.
    """

    cause: str
    count: int
    runs: int
    lost_us: int
    verbs: dict[str, int]
    commands: dict[str, int]
    rules: dict[str, int]
    advice: str | None
    example: str
    run: str
    span: str
    start_us: int


class Report(JsonStruct):
    """One run, or the runs of a scope. `title` is the run's name or the scope.

    `runs` counts the `nested_runs` too, which are shown inside the session that ran them. In a
    scope, the critical path is that of the longest run. `failed_us` and `repeated_us` are
    separate parts of the wall time. `idle_us` is the waiting that lay between a session's turns.
    `untimed_runs` have no times for their model calls, so those are missing from `time`.
    """

    title: str
    run: str | None
    status: str | None
    agent: str | None
    runs: int
    nested_runs: int
    time: Split
    untimed_runs: int
    idle_us: int
    failed_us: int
    repeated_us: int
    stages: list[Group]
    agents: list[Group]
    verbs: list[Verb]
    slowest: list[Step]
    critical_steps: int
    critical_path: list[Step]
    failures: list[Cause]
    series_count: int
    series: list[Series]
    rules: list[RuleCounts]

    json_extra = ("lost_share",)

    @property
    def is_untimed(self) -> bool:
        """Whether only the tools' time is known."""
        return 0 < self.runs - self.nested_runs == self.untimed_runs

    def as_json(self) -> dict[str, Any]:
        fields = super().as_json()
        if self.is_untimed:
            fields["time_ms"] |= dict.fromkeys(("model", "wait", "other"))
        return fields

    @property
    def lost_share(self) -> float:
        """The part of the time, idling aside, that went to failed and repeated calls."""
        lost, working = self.failed_us + self.repeated_us, self.time.wall_us - self.idle_us
        return lost / working if working else 0.0


class Totals(JsonStruct):
    """Some runs, added up. `untagged_calls` are among `calls`; `causes` counts the `failures`."""

    runs: int
    failed_runs: int
    time: Split
    idle_us: int
    lost_us: int
    calls: int
    untagged_calls: int
    failures: int
    causes: dict[str, int]


class ScopeTotals(Totals):
    """`start_us` is when the scope's latest run began."""

    scope: str
    start_us: int
    series: int
    not_converging: int


class DayTotals(Totals):
    """The work of one day, such as `2027-01-02`. A run counts on each day on which it worked."""

    day: str
