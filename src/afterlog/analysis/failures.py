"""Tells which spans failed, and finds where each failure began."""

import re
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any

from msgspec import Struct

from afterlog.analysis.finish_reasons import cut_off
from afterlog.analysis.shell import commands, script_of
from afterlog.analysis.timing import is_retry
from afterlog.analysis.verification.exit_codes import exit_code_and_output
from afterlog.analysis.verification.programs import identify
from afterlog.model.colours import without_colours
from afterlog.model.error_lines import EXIT_PREFIX, error_line, failure_reason
from afterlog.model.fatal_error import failed_through, is_quoted_in
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import NOT_STORED, is_ref, text_of

CALL_KINDS = frozenset({"model", "tool", "command"})
FAILED = frozenset({"error", "crashed"})

Resolve = Callable[[Any], Any]

# These commands answer a question, and exit with 1 when the answer is no.
_SEARCH = "[efz]?grep|rg|ag|ack|pgrep|pkill|lsof|which|type|command -v|git (?:grep|check-ignore)"
_COMPARISON = r"test|\[\[?|diff|cmp|git diff|git merge-base --is-ancestor|git config --get\S*"
_QUESTION = rf"(?:{_SEARCH}|{_COMPARISON})(?: |$)"
_SUB_COMMAND = re.compile("[a-z][a-z0-9:-]*")
_BLOCKED = "denied: "
_NO_CODES = (1, 123)  # the second is that of `xargs`
# What agents put around a tool's output.
_TAGS = r"</?tool_use_error>"
_HEADER = r"\A(?:Exit code -?\d+\s*|(?:Chunk ID|Command|Wall time|Exit code)(?s:.{0,2000}?)Output:)"


class Failure(Struct, frozen=True, gc=False):
    """One failure.

    Attributes:
        span: Where it began.
        verb: The name of the call that it made fail.
        message: Why, in the words of the tool or the exception.
        output: What a failed command printed.
        command: The first words of the check that failed, or else of the command that exited.
    """

    span: Span
    verb: str
    message: str
    output: str = ""
    command: str = ""


class Failures:
    """The failures of one run, which are not quite the spans whose status is `error`.

    A check that printed a failure has failed whatever its exit code, and so has a model call whose
    reply was cut off. A search that only found nothing has not.

    Args:
        trace: The run.
        resolve: Loads content that is stored by reference. Without it, the messages of calls
            with long outputs are those that were recorded.

    Attributes:
        ids: The ids of all the spans that failed, with those that a failure passed through.
    """

    def __init__(self, trace: Trace, resolve: Resolve = lambda value: value) -> None:
        self._trace = trace
        self._resolve = resolve
        self.ids = {span.id for span in trace.spans if self._has_failed(span)}

    def origins(self) -> list[Failure]:
        """Return the failures in tree order. An error that propagates up is counted once."""
        result = []
        verbs: dict[str | None, str] = {}
        for span in self._trace.spans:
            if span.id not in self.ids:
                continue
            parent = self._trace.parent(span)
            if parent and is_retry(span, parent):
                call = call_name(parent)
            else:
                call = call_name(span) if span.kind in CALL_KINDS else verbs.get(span.parent, "")
            verbs[span.id] = call
            if not (is_replay(span) or "stand_in" in span.data or self._is_propagated(span)):
                result.append(self.describe(span, call or span.name))
        return result

    def blocked_calls(self) -> list[Failure]:
        """Return the calls that a permission rule or a hook denied, with the reason that it gave.

        They are not in `ids`, since they never ran. A person's denial gives no reason.
        """
        return [
            Failure(span, call_name(span), span.error.removeprefix(_BLOCKED))
            for span in self._trace.spans
            if span.status == "cancelled" and span.error and not is_replay(span)
            if span.error.startswith(_BLOCKED)
        ]

    def describe(self, span: Span, verb: str = "") -> Failure:
        """Return the failure of one of the spans in `ids`."""
        if span.status == "crashed":
            return Failure(span, verb, "crashed: its process ended while it was open")
        if span.kind == "model" and span.status == "ok":
            ending = cut_off(span, self._resolve)
            how = "was {} ({})".format(*ending) if ending else "was thrown away"
            return Failure(span, verb, f"the reply {how}")
        stored, code = self._stored_output(span), span.data.get("exit_code")
        output = re.sub(_TAGS, "", re.sub(_HEADER, "", without_colours(stored)))
        message = (span.error or "").strip()
        if span.status == "ok":
            finding = span.findings and f"{span.findings[0].rule} {span.findings[0].message or ''}"
            message = span.check_line or finding or "the check did not pass"
        elif span.origin and type(code) is int and output:  # by today's rules, not the import's
            message = failure_reason(output, code)
        elif stored.startswith("<tool_use_error>"):
            message = failure_reason(output.replace(":\n", ": ", 1))
        message = message.strip() or "no reason was recorded"
        return Failure(span, verb, message, output, self._failed_command(span))

    def raised_while_handling(self, span: Span, earlier: Iterable[Span]) -> Span | None:
        """Return the last of these spans whose error is the cause or the context of a traceback."""
        failed = [other for other in earlier if other.status == "error" and other.error]
        if not failed or "traceback" not in span.data:
            return None
        traceback = text_of(self._resolve(span.data["traceback"]))
        chained = (other for other in reversed(failed) if other.error != span.error)
        return next((other for other in chained if (other.error or "")[:200] in traceback), None)

    def _has_failed(self, span: Span) -> bool:
        if span.status != "ok":
            return span.status in FAILED and not only_answered_no(span)
        if span.kind == "model":
            return span.data.get("discarded") is True or cut_off(span, self._resolve) is not None
        return span.check == "failed"

    def _is_propagated(self, span: Span) -> bool:
        """Return whether the span failed only because one of its children did."""
        children = self._trace.children(span)
        failed = [child for child in children if child.id in self.ids]
        if not failed or span.status == "crashed":
            return any(child.status == "crashed" for child in failed)
        if span.status == "ok":  # a check or a reply, whose retries are failures of their own
            return span.kind != "model"
        if not (child := failed_through(span, children)):
            return self.raised_while_handling(span, failed) is not None
        # Giving up after the last attempt adds no cause, and nor does an exit code.
        passes_nothing_on = child.kind == "attempt" or "command" in (span.kind, child.kind)
        has_own_reason = span.error and child.error and not is_quoted_in(child, span.error)
        return child.id in self.ids and (passes_nothing_on or not has_own_reason)

    def _stored_output(self, span: Span) -> str:
        """Return what a call printed, or "" if that was not stored or cannot be loaded."""
        output = self._resolve(span.data.get("output"))
        if output in (None, NOT_STORED) or is_ref(output):
            return ""
        return exit_code_and_output(span, self._resolve)[1]

    def _failed_command(self, span: Span) -> str:
        """Return a program's name and sub-commands, as in `gh pr checks`, or "" if none ran."""
        script = commands(self._resolve(script_of(span)))
        kinds = set(span.failed_kinds).intersection(span.check_kinds) or span.check_kinds
        checks = [
            command
            for command in script
            if (program := identify(command.words)) and program.kind in kinds
        ]
        for command in reversed(checks or [c for c in script if c.sets_exit_code]):
            program_name, *arguments = command.words
            return " ".join([program_name, *takewhile(_SUB_COMMAND.fullmatch, arguments[:2])])
        return ""


def only_answered_no(span: Span) -> bool:
    """Return whether a command's exit code only says that nothing matched, or that files differ."""
    if span.data.get("exit_code") not in _NO_CODES or span.check == "failed":
        return False
    asks = [
        bool(re.match(_QUESTION, " ".join(command.words[:3])))
        for command in commands(script_of(span))
        if command.sets_exit_code
    ]
    reason = re.sub(EXIT_PREFIX, "", span.error or "")
    return span.status == "error" and any(asks) and (all(asks) or not error_line(reason))


def call_name(span: Span) -> str:
    """Return the name to group a span under: the model for a model call, else its own name."""
    return (span.kind == "model" and span.model) or span.name


def is_replay(span: Span) -> bool:
    """Return whether the call is a copy of one that is counted in an earlier run."""
    return span.duplicate and span.call is not None
