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
    commits = [event.data.get("id") for event in trace.events if event.type == COMMIT]
    requests = [event.data.get("url") for event in trace.events if event.type == PULL_REQUEST]
    for one, several, values in (
        ("branch", "branches", branches(trace)),
        ("commit", "commits", commits),
        ("pull request", "pull requests", requests),
        ("plan limit used", "plan limits used", plan_limits(trace)),
    ):
        if texts := list(dict.fromkeys(one_line(value) for value in values if value)):
            more = f" and {len(texts) - _MOST_LISTED:,} more" if texts[_MOST_LISTED:] else ""
            lead = Styled(f"{several if texts[1:] else one}: ", "dim")
            yield Line([lead, ", ".join(texts[:_MOST_LISTED]) + more], lines=2)


def branches(trace: Trace) -> list[str]:
    """Return the git branches that a run worked on, in the order in which it came to them."""
    spans = [trace.root, *(span for span in trace.spans if "branch" in span.data and span.is_call)]
    names = (span.label("branch") for span in sorted(spans, key=lambda span: span.start_us))
    return list(dict.fromkeys(filter(None, names)))


def plan_limits(trace: Trace) -> list[str]:
    """Return how much of each limit of its plan a session had used, such as `12% of 5h`."""
    windows = trace.root.data.get("rate_limits")
    return list(filter(None, map(_limit, windows))) if type(windows) is list else []


def _limit(window: Any) -> str | None:
    match window:
        case {"used_percent": int(used) | float(used), "window_minutes": int(minutes)}:
            unit, size = next(unit for unit in _WINDOW_UNITS if minutes % unit[1] == 0)
            return f"{used:g}% of {minutes // size}{unit}"
        case {"used_percent": int(used) | float(used)}:
            return f"{used:g}%"
    return None
