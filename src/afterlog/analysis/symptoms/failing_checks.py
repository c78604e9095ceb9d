"""The work ended while the last run of a check was failing."""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._work import FORMATTER, Work, covers, describe_edits
from afterlog.analysis.verification.claims import admits_failure
from afterlog.analysis.verification.targets import Target, are_apart, target_of
from afterlog.model.rows import Span
from afterlog.model.values import text_of
from afterlog.model.verdicts import Symptom

_MAX_CHECKS = 200


def _find(context: Context) -> Iterator[Symptom]:
    trace, work = context.trace, context.cached(Work)
    failing = _failing_checks(context) if work.is_over else []
    if trace.run.status == "error":  # `failed` reports an error that reached the top
        failing = [span for span in failing if not _fails_the_run(span, context)]
    if not failing or _is_only_a_finding(failing[0], context):
        return
    last = failing[0]
    message = f"The work ended with a check failing: {work.describe_failure(last)}."
    if edits := work.edits_since(lambda span: span is last, trace.run.end_us):
        message += f" It was not run again after {describe_edits(edits)}."
    yield SYMPTOM.report(message, [*failing, *(edit.span for edit in edits)])


def _failing_checks(context: Context) -> list[Span]:
    """Return the failed checks that no later step ran again or made pointless, latest first."""
    work = context.cached(Work)
    failing = []
    later: list[tuple[Span, Target | None]] = []
    discarded: set[str] = set()
    is_formatted = False
    since_a_failure = list(dropwhile(lambda span: span.check != "failed", work.steps))
    for span in reversed(since_a_failure):
        if len(later) == _MAX_CHECKS:
            break
        discarded.update(work.discarded_names(span))
        is_formatted |= work.formats_code(span)
        if not span.check_kinds or span.status == "cancelled" or span.duplicate:
            continue
        target = target_of(context.roles.script(span))
        is_throwaway = target and not discarded.isdisjoint(target.names)
        is_mended = is_formatted and FORMATTER.search(
            f"{work.quote_check(span)} {span.check_line}".lower()
        )
        if span.check == "failed" and not (is_throwaway or is_mended or span.findings):
            kinds = set(span.failed_kinds)
            if kinds.isdisjoint(span.check_kinds):  # such as a `test` task that also lints
                kinds.update(span.check_kinds)
            reruns = (other for other, where in later if not are_apart(target, where))
            if not any(covers(other, kind) for other in reruns for kind in kinds):
                failing.append(span)
        later.append((span, target))
    if not failing:
        return []
    since = takewhile(lambda span: span is not failing[-1], reversed(work.steps))
    hidden = next(filter(work.may_hide_checks, since), None)
    return [span for span in failing if not hidden or span.start_us > hidden.start_us]


def _is_only_a_finding(check: Span, context: Context) -> bool:
    """Return whether a session changed no code, and reported the failure or ran in a sandbox."""
    trace, work = context.trace, context.cached(Work)
    if work.edits_since(lambda span: False, trace.run.end_us):
        return False
    replies = (text for reply, text in work.replies() if reply.start_us >= check.start_us)
    output = text_of(context.roles.resolve(check.data.get("output", "")))
    return any(map(admits_failure, replies)) or "operation not permitted" in output.lower()


def _fails_the_run(check: Span, context: Context) -> bool:
    return all(span.status == "error" for span in (check, *context.trace.ancestors(check)))


SYMPTOM = SymptomType(
    name="failing-checks",
    rank=36,
    description="The last run of the tests, a linter or a build had failed.",
    find=_find,
    repeats=("unsupported-claim",),
)
