"""The agent said that the tests or the build pass, and the trace does not bear that out."""

import re
from collections.abc import Iterator
from itertools import islice

from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._work import Edit, Work, covers, describe_edits
from afterlog.analysis.verification.claims import Claim, find_claims
from afterlog.analysis.verification.targets import may_depend_on, target_of
from afterlog.model.rows import Span
from afterlog.model.values import one_line, text_of
from afterlog.model.verdicts import Symptom

_MAX_CLAIMS = 50
_RESULT_WORDS = r"passe[sd]|passing|(?:\d+|they|all) pass|green|succeeded|attached|image"
_NO_QUESTION = r"(?![^.\n]{0,80}\?)"
_REPORTS_RESULT = re.compile(rf"\b(?:{_RESULT_WORDS})\b{_NO_QUESTION}", re.IGNORECASE)
_STATIC = frozenset({"lint", "types"})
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
    work = context.cached(Work)
    steps = work.steps_before(reply.start_us)
    basis = next((span for span in steps if _may_be_basis(span, claim, context)), None)
    edits = work.edits_since(lambda span: span is basis, reply.start_us)
    if basis and basis.failed_kinds == (claim.kind,) and not claim.is_qualified:
        return work.describe_failure(basis), [basis, *(edit.span for edit in edits)]
    if basis and basis.check_kinds:
        edits = [edit for edit in edits if _outdates(edit, basis, context)]
    if not edits or work.has_unseen_helper(reply.start_us) or _is_checked_next(claim, reply, work):
        return None
    reason = f"{_NOTHING_RAN[claim.kind]} after {describe_edits(edits)}"
    return reason, [edit.span for edit in edits]


def _may_be_basis(span: Span, claim: Claim, context: Context) -> bool:
    """Return whether the agent may have learnt from this step how the claim's checks ended."""
    work = context.cached(Work)
    if span.check_kinds and covers(span, claim.kind) and not work.never_ran(span):
        return True
    if work.may_hide_checks(span) or work.runs_code(span) or work.runs_unknown_program(span):
        return True
    # The person may have run them, and shown the result.
    prompt = text_of(context.roles.resolve(span.data.get("prompt", "")))
    return bool(_REPORTS_RESULT.search(prompt) or any(find_claims(prompt)))


def _is_checked_next(claim: Claim, reply: Span, work: Work) -> bool:
    """Return whether the agent went on to run the checks within the same turn."""
    later = (span for span in work.steps if span.start_us > reply.start_us and span.check)
    return any(span.parent == reply.parent and covers(span, claim.kind) for span in later)


def _outdates(edit: Edit, check: Span, context: Context) -> bool:
    """Return whether an edit puts the result of an earlier check in doubt.

    One in another language does not, nor one that mends what a linter or a type checker found.
    """
    target = target_of(context.roles.script(check))
    if not any(may_depend_on(target, path) for path in edit.paths):
        return False
    steps = context.cached(Work).steps_before(edit.span.start_us - 1)
    linted = next((span for span in steps if not _STATIC.isdisjoint(span.check_kinds)), None)
    return not (linted and linted.check == "failed")


SYMPTOM = SymptomType(
    name="unsupported-claim",
    rank=33,
    description="The agent said that checks pass, but they failed or never ran.",
    find=_find,
)
