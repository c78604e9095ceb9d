"""What the top of a run's page says beyond the run's own totals."""

from typing import Any

from afterlog.analysis.changes import find_changes
from afterlog.analysis.conversation.agents import is_session
from afterlog.model.ids import short_id
from afterlog.model.rows import Run
from afterlog.model.trace import Trace
from afterlog.model.tree import REPLAY_OF
from afterlog.render import units
from afterlog.render.session import branches, plan_limits
from afterlog.render.stated import stated_lines

_SHORT_COMMIT = 12


def run_heading(trace: Trace) -> dict[str, Any]:
    """Return the run's labels, work in git and plan limits, and notes on its cost.

    A label is its key, its value, and that value as it is shown. `replay_of` has the id of
    the run that this one replays, in full and short.
    """
    run, changes = trace.run, find_changes(trace, {})
    own_branches = branches(trace)
    replay_of = run.labels.get(REPLAY_OF)
    omitted = {(REPLAY_OF, replay_of), *(("branch", name) for name in own_branches)}
    if is_session(trace):  # no other run has its label
        omitted.add(("session", run.labels.get("session")))
    return {
        "labels": [
            (key, value, value[:_SHORT_COMMIT] if key == "commit" else value)
            for key, value in run.labels.items()
            if (key, value) not in omitted
        ],
        "replay_of": replay_of and (replay_of, short_id(replay_of)),
        "branches": own_branches,
        "commits": changes.commits,
        "pull_requests": changes.pull_requests,
        "limits": plan_limits(trace),
        "stated": [line.strip() for line in stated_lines(run.stated)],
        "lower_bound": [] if run.cost_usd is None else _why_a_lower_bound(run),
    }


def _why_a_lower_bound(run: Run) -> list[str]:
    counts = (
        (run.unpriced_tokens, "token", "with no price"),
        (run.model_calls_without_usage, "call", "without usage"),
        (run.partial_calls, "call", "whose final count never came"),
        (run.underpriced_calls, "call", "with a tier or fee that has no price"),
    )
    reasons = [f"{units.plural(count, noun)} {why}" for count, noun, why in counts if count]
    return [*reasons, "the agent states more"] if run.below_stated else reasons
