"""The agent said that the tests or the build pass, and the trace does not bear that out."""

import re
from collections.abc import Iterator
from itertools import islice

from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._work import Work, covers, describe_edits
from afterlog.analysis.verification.claims import Claim, admits_failure, find_claims
from afterlog.model.rows import Span
from afterlog.model.values import one_line, text_of
from afterlog.model.verdicts import Symptom

_MAX_CLAIMS = 50
_REPORTS_RESULT = re.compile(
    r"\b(?:pass(?:e[sd]|ing)?|green|succeeded|attached|image)\b", re.IGNORECASE
)
_NOTHING_RAN = {"test": "no test ran", "build": "nothing was built"}


def _find(context: Context) -> Iterator[Symptom]:
    """Report the latest claim that the steps before it do not support."""
    work = context.cached(Work)
    claims = ((reply, claim) for reply, text in work.replies() for claim in find_claims(text))
    for reply, claim in islice(claims, _MAX_CLAIMS):
        if evidence := _evidence_against(claim, reply, context):
            reason, spans = evidence
            said = one_line(claim.sentence, 160).rstrip(".")
            yield SYMPTOM.report(f'The agent said "{said}", but {reason}.', [reply, *spans])
            return


def _evidence_against(claim: Claim, reply: Span, context: Context) -> tuple[str, list[Span]] | None:
    """Return why the steps before a reply do not support its claim, and the spans that show it."""
    work, resolve = context.cached(Work), context.roles.resolve
    failures = []

    def may_support(span: Span) -> bool:
        if work.may_hide_checks(span) or work.runs_code(span):
            return True
        if span.check != "failed" and work.mentions_tests(span):
            return True
        if not span.check_kinds:  # the person may have run them, and shown the result
            return bool(_REPORTS_RESULT.search(text_of(resolve(span.data.get("prompt", "")))))
        if span.failed_kinds == (claim.kind,):
            failures.append(span)
            return not claim.is_about_part  # "the unit tests pass" may speak of an earlier run
        return span.status != "cancelled" and covers(span, claim.kind)

    edits = work.edits_since(may_support, reply.start_us)
    if failures and (edits or not claim.is_about_part):
        # Once the agent has told of a failure, only a claim about all the tests contradicts it.
        since_us = failures[0].start_us if claim.is_about_part else reply.start_us
        told = (
            text for said, text in work.replies() if since_us <= said.start_us <= reply.start_us
        )
        if any(map(admits_failure, told)):
            return None
        return work.describe_failure(failures[0]), failures[:1]
    # Some of the tests may have nothing to do with the files that were edited.
    if edits and not (claim.is_about_part or work.has_unseen_helper(reply.start_us)):
        reason = f"{_NOTHING_RAN[claim.kind]} after {describe_edits(edits)}"
        return reason, [edit.span for edit in edits]
    return None


SYMPTOM = SymptomType(
    name="unsupported-claim",
    rank=33,
    description="The agent said that checks pass, but they failed or never ran.",
    find=_find,
    on_by_default=False,
)
