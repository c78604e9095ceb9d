"""What readers get back: runs, spans and events, merged from their records."""

from datetime import datetime
from typing import Any, Literal, NamedTuple, TypedDict

from msgspec import Struct

from afterlog.model.billing import seller_of, terms_of, web_searches
from afterlog.model.conditions import Condition
from afterlog.model.json_output import JsonStruct
from afterlog.model.records import Artifact, Finding, Origin, Process, Status, Usage
from afterlog.model.times import to_datetime

UNNAMED = "(unnamed)"
TOOL_KINDS = frozenset({"tool", "command"})
OPEN_STATUSES = frozenset({"running", "crashed", "unfinished"})


class Tokens(Struct, frozen=True, gc=False):
    """A total. All of it is None when no call reported usage."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None

    @property
    def total(self) -> int | None:
        parts = (self.input, self.output, self.cache_read, self.cache_write)
        return None if self.input is None else sum(part or 0 for part in parts)


class PromptPrices(NamedTuple):
    """What one call paid for a token of its prompt, in dollars. A missing price is 0."""

    cache_read: float = 0.0
    cache_write: float = 0.0
    uncached: float = 0.0


class ArtifactEntry(TypedDict):
    """An artifact without its content."""

    name: str
    size: int | None
    format: Literal["text", "json", "bytes"]


class Span(JsonStruct, omit_defaults=True, gc=False):
    """One step of a run.

    A span with no end has no `duration_ms`. Its `end_us` is the last sign of life in it, or the
    present if it is running. `duplicate` marks a call that is counted elsewhere: in an earlier
    run that it was replayed from, or in the spans below it. A span that was `sent` over HTTP is a
    program's own, with no `origin`, but has no writer. `lower_bound` says that a call may have
    cost more than `cost_usd`.

    A step that ran tests, a linter, a type checker or a build has `check_kinds`. `check` is how
    they ended, or None if that cannot be told, and `check_line` is the line of output that says so.
    `failed_kinds` are the kinds that failed, or all of them if the output does not tell which.
    A call of a coding agent's own tool has a `role`: `edit`, `read`, `shell` or `sub-agent`.
    """

    json_keys = (
        *("id", "parent", "run", "kind", "name", "status", "start_us", "duration_ms", "error"),
        *("depth", "agent", "stage", "source", "attempt", "usage", "duplicate", "cost_usd"),
        *("check", "check_kinds", "check_line", "findings", "artifacts_json", "data"),
        "lower_bound",
    )

    run: str
    id: str
    start_us: int
    end_us: int
    parent: str | None = None
    kind: str = "step"
    name: str = UNNAMED
    status: Status = "unfinished"
    duration_ms: float | None = None
    error: str | None = None
    data: dict[str, Any] = {}
    usage: Usage | None = None
    findings: list[Finding] | None = None
    artifacts: tuple[Artifact, ...] = ()
    source: str | None = None
    scope: str | None = None
    origin: Origin | None = None
    call: str | None = None
    writer: Process | None = None
    sent: bool = False
    # The rest comes from the span's place in its run.
    depth: int = 0
    agent: str | None = None
    stage: str | None = None
    attempt: int | None = None
    series: str | None = None
    duplicate: bool = False
    cost_usd: float | None = None
    prompt_prices: PromptPrices | None = None
    check: Literal["passed", "failed"] | None = None
    check_kinds: tuple[str, ...] = ()
    check_line: str | None = None
    failed_kinds: tuple[str, ...] = ()
    role: str | None = None
    lower_bound: bool = False

    @property
    def start(self) -> datetime:
        return to_datetime(self.start_us)

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    @property
    def is_call(self) -> bool:
        """Whether it is a model call, with or without usage."""
        return self.usage is not None or self.kind == "model"

    @property
    def model(self) -> str | None:
        value = self.data.get("model")
        return value if type(value) is str and value else None

    @property
    def tier(self) -> str | None:
        """A model call's terms, such as `fast` or `batch, in us`. None for the usual ones."""
        return terms_of(self.data)

    @property
    def seller(self) -> str | None:
        """A model call's provider, and its server if that may be another's: see `seller_of`."""
        return seller_of(self.data)

    @property
    def web_searches(self) -> int:
        """How many web searches the provider made for a model call."""
        return web_searches(self.data)

    @property
    def artifacts_json(self) -> list[ArtifactEntry]:
        return [
            {"name": artifact.name, "size": artifact.size, "format": artifact.format}
            for artifact in self.artifacts
        ]

    def label(self, key: str) -> str | None:
        """Return a field of `data`, if it is text."""
        value = self.data.get(key)
        return value if type(value) is str and value else None


class Event(JsonStruct, omit_defaults=True, gc=False):
    """Something that happened at one instant, inside a span or outside any."""

    json_keys = ("ts_us", "id", "type", "run", "span", "summary", "source", "data")

    id: str
    ts_us: int
    type: str
    run: str | None = None
    span: str | None = None
    data: dict[str, Any] = {}
    summary: str | None = None
    source: str | None = None

    @property
    def ts(self) -> datetime:
        return to_datetime(self.ts_us)


class StatedTotal(Struct, array_like=True, gc=False):
    """What an agent says that a model cost and used, and the recorded calls that this covers."""

    model: str | None
    cost_usd: float | None
    tokens: int | None
    calls: "list[UsageRow]"


class Difference(JsonStruct, gc=False):
    """What an agent says that a model cost and used, beside the figures of the recorded calls."""

    json_extra = ("extra_usd", "extra_tokens")

    model: str | None
    stated_usd: float | None
    cost_usd: float
    stated_tokens: int | None
    tokens: int

    @property
    def extra_usd(self) -> float:
        """How much more the agent states, which is negative if it states less."""
        return 0.0 if self.stated_usd is None else round(self.stated_usd - self.cost_usd, 10)

    @property
    def extra_tokens(self) -> int:
        """The same for tokens."""
        return 0 if self.stated_tokens is None else self.stated_tokens - self.tokens


class Run(JsonStruct, omit_defaults=True, gc=False):
    """A run and its totals.

    `writers` are the processes that have spans open in it, `branches` the git branches that its
    model calls were made on, and `commits` the ids of the commits that it made. `from_otlp` says
    that it came as OpenTelemetry spans. `stated` compares the `stated_totals` of its agent with
    ours, and `below_stated` says that ours are lower. The counts of calls are as in `CostRow`.
    """

    json_keys = (
        *("id", "name", "scope", "status", "model", "agents", "host", "session", "error"),
        *("spans", "open_spans", "tool_calls", "tool_errors", "tool_cancelled", "model_calls"),
        *("model_calls_without_usage", "tokens", "cost_usd", "unpriced_tokens", "partial_calls"),
        *("start_us", "duration_ms", "wall_ms", "agent", "lower_bound", "labels", "scores"),
        "failed_checks",
        *("underpriced_calls", "stated", "below_stated"),
    )

    id: str
    name: str
    scope: str
    status: Status
    start_us: int
    end_us: int
    model: str | None = None
    agents: tuple[str, ...] = ()
    host: str | None = None
    session: str | None = None
    error: str | None = None
    spans: int = 0
    open_spans: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    tool_cancelled: int = 0
    model_calls: int = 0
    model_calls_without_usage: int = 0
    tokens: Tokens = Tokens()
    writers: tuple[Process, ...] = ()
    cost_usd: float | None = None
    unpriced_tokens: int = 0
    partial_calls: int = 0
    underpriced_calls: int = 0
    from_otlp: bool = False
    stated_totals: tuple[StatedTotal, ...] = ()
    stated: list[Difference] = []
    below_stated: bool = False
    labels: dict[str, str] = {}
    scores: dict[str, float] = {}
    branches: tuple[str, ...] = ()
    commits: tuple[str, ...] = ()
    failed_checks: int | None = None

    @property
    def lower_bound(self) -> bool:
        """Whether the true cost may be more than `cost_usd`."""
        calls = self.partial_calls + self.underpriced_calls + self.model_calls_without_usage
        return bool(self.unpriced_tokens or calls or self.below_stated)

    @property
    def agent(self) -> str | None:
        """The first of `agents`, which is the outermost."""
        return self.agents[0] if self.agents else None

    @property
    def start(self) -> datetime:
        return to_datetime(self.start_us)

    @property
    def wall_ms(self) -> float:
        """From the start to the last sign of life, or to the present if the run is running."""
        return (self.end_us - self.start_us) / 1000

    @property
    def duration_ms(self) -> float | None:
        """None for a run that has not ended."""
        return None if self.status in OPEN_STATUSES else self.wall_ms


class UsageRow(Struct, array_like=True, gc=False):
    """The model calls of one run that are alike for pricing, added up.

    They share a model, a quarter of an hour (every time zone's days begin on one), and
    `context`: the highest size at which prices step that each call's whole input is above. They
    also share a git branch. In a row that the index summed by a label, `label` is its value.
    `provider` and `tier` are the spans' `seller` and `tier`. No stored row is `unrecorded`.
    """

    run: str
    scope: str
    model: str | None
    provider: str | None
    tier: str | None
    at_us: int
    context: int
    state: Literal["counted", "duplicate", "no usage", "unrecorded"]
    calls: int = 0
    partial_calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    web_searches: int = 0
    branch: str | None = None
    label: str | None = None


class RunFilter(Struct, frozen=True, kw_only=True):
    """Which rows to fetch. None lets everything through; `scopes` holds scope keys.

    A run is inside a time range if any part of it is. `among` holds the ids of the runs that pass
    the conditions that only an operation can test, and `conditions` the others.
    """

    runs: tuple[str, ...] | None = None
    scopes: tuple[str, ...] | None = None
    since_us: int | None = None
    until_us: int | None = None
    agent: str | None = None
    host: str | None = None
    sessions: tuple[str, ...] | None = None
    conditions: tuple[Condition, ...] = ()
    among: tuple[str, ...] | None = None
    has_stated_totals: bool = False

    @property
    def branch_conditions(self) -> list[Condition]:
        """The conditions that also select model calls, since each call has a branch of its own."""
        return [c for c in self.conditions if c.key == "branch" and c.value and not c.is_ordering]

    def includes_branch(self, branch: str | None) -> bool:
        """Return whether a model call on this branch passes the `branch_conditions`."""
        return all((branch == c.value) != c.is_negated for c in self.branch_conditions)
