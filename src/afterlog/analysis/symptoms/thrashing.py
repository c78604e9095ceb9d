"""The same command or edit failed again and again within a turn."""

import re
from collections import defaultdict
from collections.abc import Iterator

from afterlog.analysis.calls import call_key
from afterlog.analysis.captions import caption
from afterlog.analysis.chance import text_without_chance
from afterlog.analysis.evidence import clip_message, quote_span
from afterlog.analysis.failures import Failure
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms._base import Context, SymptomType, Threshold
from afterlog.analysis.symptoms._repeats import find_repeats, is_successful_retry
from afterlog.analysis.symptoms._sequences import CallSequence, call_sequences
from afterlog.config.symptoms import AtLeastTwo
from afterlog.model.error_lines import error_lines
from afterlog.model.rows import Span
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom

_SAME_FAILURES = Threshold("same_failures", AtLeastTwo, 3)
_LINE_NUMBER = r"(?<=\w)(?::\d+)+|\(\d+,\d+\)|\bline \d+"
_SECONDS = r"\b\d+\.\d+ ?m?s\b"


def find_thrashing(context: Context) -> list[list[Span]]:
    """Return each series of calls that asked for the same thing and failed in the same way.

    A build whose errors change from one try to the next is being fixed. A series that `loop` or
    `polling` reports is left out, and so is a plain retry that worked in the end.
    """
    minimum, failures = context.threshold(_SAME_FAILURES), context.failures
    if len(failures.ids) < minimum:
        return []
    repeated = context.cached(find_repeats).span_ids
    found = []
    for sequence in context.cached(call_sequences):
        for tries in _failed_tries(sequence, context, minimum):
            alike: defaultdict[frozenset[str], list[Span]] = defaultdict(list)
            for call in tries:
                alike[_errors(failures.describe(call))].append(call)
            calls = max(alike.values(), key=len)
            if sequence.tries(calls) >= minimum and not repeated.issuperset(
                call.id for call in calls
            ):
                found.append(calls)
    return found


def _find(context: Context) -> Iterator[Symptom]:
    for calls in context.cached(find_thrashing):
        last = calls[-1]
        elapsed = duration((last.end_us - calls[0].start_us) / 1000)
        reason = clip_message(context.failures.describe(last).message)
        yield SYMPTOM.report(
            f"{quote_span(last)} failed in the same way {len(calls):,} times in {elapsed}: "
            f"{reason}.",
            calls[::-1],
        )


def _failed_tries(sequence: CallSequence, context: Context, minimum: int) -> Iterator[list[Span]]:
    """Yield the failures of each call up to its next success, if there are enough of them."""
    calls, failed = sequence.tools, context.failures.ids
    names = {call.name for call in calls if call.id in failed}
    failed_at: defaultdict[object, list[int]] = defaultdict(list)
    series = []
    for index, call in enumerate(calls):
        if call.name not in names or not (key := _attempted(call, context.roles)):
            continue
        if call.id in failed:
            failed_at[key].append(index)
        elif call.status == "ok" and (tries := failed_at.pop(key, None)):
            back_to_back = index - tries[0] == len(tries)
            if not (back_to_back and _is_plain_retry(calls[tries[0] : index + 1])):
                series.append(tries)
    for tries in (*series, *failed_at.values()):
        if len(tries) >= minimum:
            yield [calls[index] for index in tries]


def _is_plain_retry(calls: list[Span]) -> bool:
    """Return whether one call was repeated, unchanged, until it worked."""
    return is_successful_retry(calls) and len(set(map(call_key, calls))) == 1


def _attempted(call: Span, roles: Roles) -> object:
    """Return a key for what a call tried to do, or None if the trace does not show it.

    An agent whose edit does not apply tries it again with other spacing or context, so the edits
    of one file count as one.
    """
    if roles.is_edit_tool(call) and (path := caption(call)):
        return call.name, path
    return call_key(call)


def _errors(failure: Failure) -> frozenset[str]:
    """Return what a failure complains of, less the line numbers that any edit moves."""
    # Only a command's output can say more than its message. A tool goes on to quote its arguments.
    lines = (error_lines(failure.output) or [failure.output]) if failure.command else []
    return frozenset(
        re.sub(f"{_LINE_NUMBER}|{_SECONDS}", "", text_without_chance(line))
        for line in (*lines, failure.message)
    )


SYMPTOM = SymptomType(
    name="thrashing",
    rank=47,
    description="The same command or edit failed in the same way, again and again.",
    find=_find,
    thresholds=(_SAME_FAILURES,),
)
