"""Reading what a provider says that a model call used. Each API has a module with a `read_usage`.

They are pure functions of a reply's JSON, which transcripts, OTLP and live clients all share.
"""

import re
from typing import Any, NamedTuple, TypeGuard

from afterlog.model.records import MAX_COUNT, Usage

_SHARED_FIELDS = ("service_tier", "inference_geo")
_UNIQUE_ID = re.compile(r"msg_|resp_|.{20}")


class SideCall(NamedTuple):
    """A model that the server called for a reply, and bills beside it. `name` says why."""

    name: str
    model: str | None
    usage: Usage


class Bill(NamedTuple):
    """All that a reply says about its price.

    Attributes:
        usage: The tokens of the reply's own model, or None if it gives none.
        fields: For the span's data, where they apply: `speed`, `service_tier`, `inference_geo`,
            `web_searches`, `stated_cost_usd`, and `surcharge`, which names something that costs
            extra and has no listed price.
        side_calls: The calls of other models.
        model: The model that `usage` is of, if the reply began with another.
    """

    usage: Usage | None = None
    fields: dict[str, Any] = {}
    side_calls: tuple[SideCall, ...] = ()
    model: str | None = None

    def side_fields(self) -> dict[str, Any]:
        """Return those of `fields` that also set the price of each side call."""
        return {key: self.fields[key] for key in _SHARED_FIELDS if key in self.fields}


def is_unique_id(response_id: object) -> TypeGuard[str]:
    """Whether a reply's id can stand for its call. Some local servers draw a small number."""
    return type(response_id) is str and _UNIQUE_ID.match(response_id) is not None


def token_count(value: object) -> int | None:
    """Return a value as a token count, or None if it is not a valid one."""
    if type(value) is str and value.isdecimal() and len(value) < 20:
        value = int(value)
    if (type(value) is int or type(value) is float) and 0 <= value <= MAX_COUNT:
        return int(value)
    return None


def add_counts(*counts: int | None) -> int | None:
    """Return the sum of the counts that are known, or None if none is."""
    known = [count for count in counts if count is not None]
    return min(sum(known), MAX_COUNT) if known else None


def value_at(value: object, path: str) -> Any:
    """Return what nested objects hold at a path such as `a.b`, or None."""
    for key in path.split("."):
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def items_at(value: object, path: str) -> list[Any]:
    """Return the list at a path. It is empty if anything else is there."""
    items = value_at(value, path)
    return items if isinstance(items, list) else []
