"""Renders what a coding agent's session did in git, and how much of its plan it had used."""

from collections.abc import Iterator
from typing import Any

from afterlog.model.catalog import COMMIT, PULL_REQUEST
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.render.text import Line, Styled

_MOST_LISTED = 5
_WINDOW_UNITS = (("d", 24 * 60), ("h", 60), ("min", 1))


def session_facts(trace: Trace) -> Iterator[Line]:
    """Render a line for each of the run's branches, commits, pull requests and plan limits."""
    spans = [trace.root, *(span for span in trace.spans if span.is_call)]
    branches = [span.label("branch") for span in sorted(spans, key=lambda span: span.start_us)]
    commits = [event.data.get("id") for event in trace.events if event.type == COMMIT]
    requests = [event.data.get("url") for event in trace.events if event.type == PULL_REQUEST]
    windows = trace.root.data.get("rate_limits")
    limits = list(map(_limit, windows)) if type(windows) is list else []
    for one, several, values in (
        ("branch", "branches", branches),
        ("commit", "commits", commits),
        ("pull request", "pull requests", requests),
        ("plan limit used", "plan limits used", limits),
    ):
        if texts := list(dict.fromkeys(one_line(value) for value in values if value)):
            more = f" and {len(texts) - _MOST_LISTED:,} more" if texts[_MOST_LISTED:] else ""
            lead = Styled(f"{several if texts[1:] else one}: ", "dim")
            yield Line([lead, ", ".join(texts[:_MOST_LISTED]) + more], lines=2)


def _limit(window: Any) -> str | None:
    match window:
        case {"used_percent": int(used) | float(used), "window_minutes": int(minutes)}:
            unit, size = next(unit for unit in _WINDOW_UNITS if minutes % unit[1] == 0)
            return f"{used:g}% of {minutes // size}{unit}"
        case {"used_percent": int(used) | float(used)}:
            return f"{used:g}%"
    return None
