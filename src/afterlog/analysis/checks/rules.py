"""The `[[check]]` rules. Each states one requirement of a run, or sets its budgets."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from afterlog.analysis.symptoms import SYMPTOM_NAMES, validate_symptom_names
from afterlog.config.files import explain_error
from afterlog.config.settings import Settings
from afterlog.config.symptoms import Length, length_ms
from afterlog.model.errors import UsageError
from afterlog.model.records import Kind, Status

_Text = Annotated[str, Meta(pattern=r"\S")]
_Count = Annotated[int, Meta(ge=0)]
_PERCENTAGE = re.compile(r"\s*(100|\d?\d(?:\.\d+)?)\s*%\s*")
_KEYS_BY_RULE_KIND = (
    ("after", "must_follow"),
    ("before", "must_precede"),
    ("never",),
    ("count", "min", "max"),
    ("max_time", "max_wait", "max_cost"),
    ("no_symptoms",),
)


class Match(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Selects the spans, or with `event` the events, that match every key. Names are globs."""

    name: _Text | None = None
    kind: Kind | None = None
    status: Status | None = None
    does: Literal["edit", "verify"] | None = None
    contains: _Text | None = None
    agent: _Text | None = None
    stage: _Text | None = None
    event: _Text | None = None
    data: dict[str, str | int | float | bool] = {}

    def __post_init__(self) -> None:
        given = {key for key, value in asdict(self).items() if value}
        if not given:
            raise ValueError('this fits everything; add a key, such as name = "deploy"')
        if self.event and (extra := given - {"event", "contains", "data"}):
            raise ValueError(f"an event has no `{min(extra)}`; use `data` or `contains`")


Selector = _Text | Match
"""Plain text is a glob that matches a span's name or an event's type."""


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[check]]` table. It raises ValueError if its keys don't make exactly one rule."""

    name: str | None = None
    scope: _Text | None = None
    after: Selector | None = None
    must_follow: Selector | None = None
    before: Selector | None = None
    must_precede: Selector | None = None
    never: Selector | None = None
    count: Selector | None = None
    min: _Count | None = None
    max: _Count | None = None
    max_time: Length | None = None
    max_wait: Length | None = None
    max_cost: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    no_symptoms: bool | str | tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        given = {key for key, value in asdict(self).items() if value is not None}
        kinds = [keys for keys in _KEYS_BY_RULE_KIND if given.intersection(keys)]
        if not kinds:
            raise ValueError(
                "the rule checks nothing; add `must_follow`, `must_precede`, `never`, `count`, "
                "`max_time`, `max_wait`, `max_cost` or `no_symptoms`"
            )
        first, *others = (next(key for key in keys if key in given) for keys in kinds)
        if others:
            raise ValueError(f"`{first}` and `{others[0]}` each need a [[check]] of their own")
        if kinds[0] in _KEYS_BY_RULE_KIND[:2] and (missing := set(kinds[0]) - given):
            raise ValueError(f"`{first}` also needs `{missing.pop()}`")
        if "count" in kinds[0] and ("count" not in given or given.isdisjoint(("min", "max"))):
            raise ValueError("a count needs `count`, and `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        if self.min == 0 and self.max is None:
            raise ValueError("`min = 0` checks nothing; raise it, or add `max`")
        if self.max_time is not None:
            length_ms(self.max_time, "max_time")
        self.wait_budget_ms(0)  # raises if `max_wait` is not valid
        if self.no_symptoms is not None and not self.symptoms:
            raise ValueError("`no_symptoms` checks nothing; name some, or set it to true")
        validate_symptom_names(self.symptoms, "no_symptoms")

    @property
    def symptoms(self) -> tuple[str, ...]:
        """The symptoms that `no_symptoms` names. `true` names them all."""
        if self.no_symptoms is True:
            return SYMPTOM_NAMES
        if isinstance(self.no_symptoms, str):
            return (self.no_symptoms,)
        return self.no_symptoms or ()

    def wait_budget_ms(self, wall_ms: float) -> float | None:
        """Return `max_wait` in milliseconds, or None. A percentage is one of `wall_ms`."""
        if percentage := _PERCENTAGE.fullmatch(str(self.max_wait)):
            return wall_ms * float(percentage[1]) / 100
        return None if self.max_wait is None else length_ms(self.max_wait, "max_wait")


def read_rules(settings: Settings) -> list[Rule]:
    """Return the user's rules and the project's. Raise ConfigError if one is not valid."""
    return [rule for section in settings.sections("check", list[Rule]) for rule in section]


def parse_rule(keys: Mapping[str, Any]) -> Rule:
    """Build a rule from the keys of a `[[check]]` table. Raise UsageError if it is not valid."""
    try:
        return msgspec.convert(keys, Rule)
    except msgspec.ValidationError as error:
        raise UsageError(explain_error(error, "check", Rule)) from None
