"""Figures as text for the viewer, by the command line's own rules. The viewer rounds nothing."""

from collections.abc import Callable
from typing import Any

import msgspec

from afterlog.model.ids import short_id
from afterlog.model.json_output import to_json
from afterlog.render import units

TIME_LABELS = {"model": "Model", "tool": "Tools", "wait": "Waiting", "other": "Other"}
# A score or a label that is named `latency_ms` is no figure of ours.
_KEYED_BY_USERS = ("scores", "labels", "causes", "verbs", "commands", "rules")
_ROUNDING_MS = 0.01  # what may be left over when the parts of a time are rounded
_FORMATS: dict[str, Callable[[Any], str]] = {
    "ms": units.duration,
    "usd": units.money,
    "share": units.percent,
    "tokens": units.count,
    "size": units.size,
}


def with_figures(result: Any) -> Any:
    """Return a result's JSON, in which each object that holds figures also has them as text.

    The text is in `formatted`, under each figure's own key: `{"cost_usd": 1.575, "lower_bound":
    true}` gains `"formatted": {"cost_usd": "$1.57+"}`. A key's last word gives its unit: ms, usd,
    share, tokens or size. A run also gets its short `id` and its `scores`, and a report its
    `time_split`.

    A Struct whose class sets `is_formatted` is left as it is, to spare a long list the walk.
    """
    if getattr(result, "is_formatted", False):
        return result
    value = to_json(result)
    if isinstance(value, msgspec.Struct):
        value = msgspec.to_builtins(value)
    if isinstance(value, list | tuple):
        return [item if type(item) is str else with_figures(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {
        key: with_figures(item) if _may_hold_figures(key, item) else item
        for key, item in value.items()
    }
    formatted = _formatted(fields)
    return fields | {"formatted": formatted} if formatted else fields


def _may_hold_figures(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return key not in _KEYED_BY_USERS
    return isinstance(value, list | tuple | msgspec.Struct)


def _formatted(fields: dict[str, Any]) -> dict[str, Any]:
    texts: dict[str, Any] = {}
    for key, value in fields.items():
        to_text = _FORMATS.get(key.rpartition("_")[2])
        if to_text and (value is None or type(value) in (int, float)):
            texts[key] = to_text(value)
    if "cost_usd" in texts:
        texts["cost_usd"] = units.cost(fields["cost_usd"], bool(fields.get("lower_bound")))
    if isinstance(tokens := fields.get("tokens"), dict) and tokens.get("input") is not None:
        kinds = ("input", "output", "cache_read", "cache_write")
        texts["tokens"] = units.count(sum(tokens[kind] for kind in kinds))
    if "wall_ms" in texts and "id" in fields:
        texts["id"] = short_id(fields["id"])
        texts["wall_ms"] += "+" if fields.get("duration_ms") is None else ""
        texts["scores"] = {name: units.score(n) for name, n in fields.get("scores", {}).items()}
    if "time_ms" in fields and "idle_ms" in fields:
        texts |= _time_split(fields)
    return texts


def _time_split(totals: dict[str, Any]) -> dict[str, Any]:
    """Return where the time went, less the idle time between turns, as `report` gives it."""
    times, idle = totals["time_ms"], totals["idle_ms"]
    active = totals["wall_ms"] - idle
    working = times | {"wait": (times["wait"] or 0) - idle}
    parts = [
        {"kind": kind, "label": label, "ms": ms}
        | {"time": units.duration(ms), "percent": units.percent(ms / active)}
        for kind, label in TIME_LABELS.items()
        if (ms := working[kind] or 0) > _ROUNDING_MS and active > 0
    ]
    return {"active_ms": units.duration(active), "time_split": parts}
