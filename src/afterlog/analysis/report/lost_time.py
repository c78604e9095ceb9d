"""Works out how much of a run's time went to failed and to repeated work."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from afterlog.analysis.attempts import Attempt
from afterlog.analysis.calls import repeated_calls
from afterlog.analysis.failures import CALL_KINDS
from afterlog.analysis.timing import Timing


class LostTime(Struct):
    """Microseconds. `by_origin` divides `failed` among the spans in which the failures began.

    `by_span` divides `failed` and `repeated` among the spans that spent them, by their index.
    """

    failed: float
    repeated: float
    by_origin: dict[str, float]
    by_span: dict[int, float]


def lost_time(
    timing: Timing,
    positions: list[int],
    failed: set[str],
    origins: set[str],
    attempts: dict[str, Attempt],
) -> LostTime:
    """Return the time spent in failed work, and in repeated calls.

    Time that is neither is added to `useful_us` of the attempt around it. A call or an attempt that
    failed loses all that ran inside it, and its part of the model call that asked for it. A step or
    an agent may have done good work first, so it loses only its own time, and only if the failure
    began there. Waiting for a person is not lost by whatever comes after it.

    Args:
        timing: The run's times.
        positions: The spans to count, by their index in the trace.
        failed: The ids of the spans that failed.
        origins: Those of them in which a failure began.
        attempts: The run's attempts, by span id.
    """
    spans = timing.trace.spans
    repeated = repeated_calls(spans)
    failed_us: dict[int, float] = {}
    repeated_us: dict[int, float] = {}
    # Where each span's time goes, which its children inherit: to a kind of loss, or to an attempt.
    accounts: list[str | Attempt | None] = [None] * len(spans)
    counted = {i for i in positions if not timing.waits_for_person(spans[i])}
    for i, span in enumerate(spans):
        account = accounts[timing.parents[i]]
        if not isinstance(account, str):
            fails_as_a_whole = span.kind in CALL_KINDS or span.kind == "attempt"
            if fails_as_a_whole and span.id in failed:
                account = "failed"
            elif span.id in repeated:
                account = "repeated"
            elif span.id in attempts and (account is None or attempts[span.id].findings):
                account = attempts[span.id]
        accounts[i] = account
        if span.id in origins:
            account = "failed"
        if account == "failed":
            failed_us[i] = timing.share[i] if i in counted else 0
        elif account and i in counted:
            if isinstance(account, str):
                repeated_us[i] = timing.share[i]
            else:
                account.useful_us += int(timing.share[i])
    by_span = failed_us | repeated_us
    if failed_us:
        for call, reply, part_us in _requests(timing, {i for i in counted if accounts[i] is None}):
            if call in failed_us:
                failed_us[call] += part_us
                by_span[reply] = by_span.get(reply, 0) + part_us
    by_origin = _by_origin(failed_us, timing, origins)
    return LostTime(sum(failed_us.values()), sum(repeated_us.values()), by_origin, by_span)


def _requests(timing: Timing, unclaimed: set[int]) -> Iterator[tuple[int, int, float]]:
    """Yield each tool call, the reply that asked for it, and its part of that reply's time.

    An edit fails in milliseconds, but the model may have spent a minute on writing it.
    """
    parts: dict[int, list[tuple[int, float]]] = {}  # by parent, for the calls of its latest reply
    for i, span in enumerate(timing.trace.spans):
        if span.kind == "model" and type(asked := span.data.get("tool_calls")) is list and asked:
            share_us = timing.share[i] if i in unclaimed else 0
            parts[timing.parents[i]] = [(i, share_us / len(asked))] * len(asked)
        elif span.kind == "tool" and (left := parts.get(timing.parents[i])):
            yield i, *left.pop()


def _by_origin(failed_us: dict[int, float], timing: Timing, origins: set[str]) -> dict[str, float]:
    """Give each span's lost time to the last failure that began under it, or else around it."""
    spans, parents = timing.trace.spans, timing.parents
    owners = {i: spans[i].id for i in failed_us if spans[i].id in origins}
    for i in reversed(failed_us):
        if i in owners and parents[i] in failed_us:
            owners.setdefault(parents[i], owners[i])
    totals: defaultdict[str, float] = defaultdict(float)
    for i, lost_us in failed_us.items():
        totals[owners.setdefault(i, owners.get(parents[i], ""))] += lost_us
    return totals
