"""What the symptoms about money share: the run's context profile, and what is worth saying."""

from typing import TYPE_CHECKING

from afterlog.analysis.symptoms._base import Context, Threshold
from afterlog.config.sections import Dollars

if TYPE_CHECKING:
    from afterlog.analysis.context_window.profile import Profile

WASTED_USD = Threshold[float]("wasted_usd", Dollars, 1.0)

_SMALLEST_SHARE = 0.2


def least_worth_saying(context: Context) -> float:
    """Return the fewest dollars that are worth a person's attention in this run."""
    return max(context.threshold(WASTED_USD), _SMALLEST_SHARE * run_cost(context))


def run_cost(context: Context) -> float:
    return sum(span.cost_usd for span in context.trace.spans if span.cost_usd)


def profile_if_dear(context: Context) -> "Profile | None":
    """Return the run's profile, or None if the whole run cost too little to have wasted much."""
    if run_cost(context) <= context.threshold(WASTED_USD):
        return None
    from afterlog.analysis.context_window.profile import profile  # most runs never need it

    return profile(context.trace, context.roles.resolve, context.resolve_history)
