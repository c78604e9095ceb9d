"""Finds where each failure began, and names its cause."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from msgspec import Struct

from afterlog.analysis.timing import is_retry
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import one_line, text_of

CALL_KINDS = frozenset({"model", "tool", "command"})
FAILED = frozenset({"error", "crashed"})

# A number is a status only after a word that says so: 429 is also a line, a port and a count.
_STATUS = r"(?:\A(?!\d+ \w)|\b(?:http|status|status.code|error.code|(?:api|http).?error)\W{1,3})"
_EXIT = r"\bexit(?:ed)?(?: with)?(?: code| status)?:? "
_CAUSE_PATTERNS = {
    "context overflow": (
        "context.(?:length|window|limit)",
        "(?:prompt|input) (?:is )?too long",
        "too many (?:input )?tokens",
        r"exceeds? (?:the )?max\w* (?:allowed |number of )?tokens",
    ),
    "rate limit": (
        "rate.?limit|too many requests|overloaded|quota|usage limit|throttl|resource.?exhausted",
        rf"{_STATUS}[45]29\b",
    ),
    "timeout": (
        r"timed.?out\b|deadline.?exceeded",
        "timeout(?:error|expired|exception)|(?:read|connect|write|pool)timeout",
        r"(?<![\w'\"`-])timeout\b(?![=('\"`])",  # the word, but not an option or a function
        rf"{_STATUS}(?:408|504)\b",
        rf"{_EXIT}124\b",
    ),
    "killed": (
        r"\bkilled\b|\bsig(?:kill|term)\b",
        r"out of memory|\boom(?:killed)?\b|memoryerror",
        rf"{_EXIT}(?:137|143)\b",
    ),
    "authentication": (
        "unauthori[sz]ed|unauthenticated|authentication|not logged in|token (?:has )?expired",
        "(?:invalid|incorrect|missing|expired|bad)[ _](?:x-)?(?:api.?key|credentials)",
        rf"{_STATUS}401\b",
    ),
    "denied": (
        r"\bdenied\b|permissiondenied|permissionerror|forbidden|not permitted",
        r"\beacces\b|\beperm\b",
        rf"{_STATUS}403\b",
        rf"{_EXIT}126\b",
    ),
    "not found": (
        r"not.?found|no such (?:file|directory)|does(?: not|n't) exist|\benoent\b",
        "no module named|cannot find module",
        rf"{_STATUS}404\b",
        rf"{_EXIT}127\b",
    ),
    "bad arguments": (
        r"(?:invalid|unknown|unrecogni[sz]ed|unexpected|illegal|bad|missing)[ _](?:\d+ )?"
        "(?:required |positional |keyword )*(?:argument|option|flag|parameter|choice)",
        "arguments are required|no such option|inputvalidationerror|^usage:|bad.?request",
        rf"{_STATUS}(?:400|422)\b",
    ),
}
_BUILT_IN_CAUSES = {cause: "|".join(patterns) for cause, patterns in _CAUSE_PATTERNS.items()}

_PATH = r"(?<![\w.~@+%:/\\-])[\w.~@+%:-]*[/\\][\w.~@+%:/\\?&=#-]*\w/?"
_FILE = r"(?<![\w.-])[\w-]+(?:\.[\w-]+)*\.[a-z][a-z0-9]{0,4}(?![\w(]|\.\w)"
_MARKUP = r"\x1b\[[\d;]*m|</?tool_use_error>"
_QUOTED_PATH = r"""(?<!\w)(['"`])[^'"`]*<path>[^'"`]*\1"""
_TIME_UNIT = "[nµum]?s|m|h|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?"
_DURATION = rf"(?<![\w.])(?:\d+(?:\.\d+)? ?(?:{_TIME_UNIT})(?![^\W\d]))+"
_NUMBER = r"(?<![\w-])-?\d+(?:[.,:]\d+)*(?:[kKMG]i?B|[%B])?(?![\w-])"
_ID = r"(?<![\w-])(?:[\w-]*\d[\w-]*|[a-f]{7,}\b)"
_SEVERAL_NUMBERS = r"<n>(?:[ ,.:]*<n>)+"
_PLACEHOLDERS = (
    (_MARKUP, ""),
    (f"{_PATH}|{_FILE}", "<path>"),
    (_QUOTED_PATH, "<path>"),
    (_DURATION, "<n>"),
    (_NUMBER, "<n>"),
    (_ID, "<n>"),
    (_SEVERAL_NUMBERS, "<n>"),
)
_SEARCH_LENGTH = 2000
"""How many characters at each end of a message are searched for a cause."""


class Failure(Struct, frozen=True, gc=False):
    """One failure. `span` is where it began, and `call_name` names the call that it made fail."""

    span: Span
    verb: str
    message: str


def failures(trace: Trace) -> list[Failure]:
    """Return a run's failures in tree order. An error that propagates up is counted once."""
    result = []
    verbs: dict[str | None, str] = {}
    for span in trace.spans:
        if span.status not in FAILED:
            continue
        parent = trace.parent(span)
        if parent and is_retry(span, parent):
            call = call_name(parent)
        else:
            call = call_name(span) if span.kind in CALL_KINDS else verbs.get(span.parent, "")
        verbs[span.id] = call
        if not (is_replay(span) or "stand_in" in span.data or _is_propagated(span, trace)):
            result.append(Failure(span, call or span.name, _message(span)))
    return result


def call_name(span: Span) -> str:
    """Return the name to group a span under: the model for a model call, else its own name."""
    return (span.kind == "model" and span.model) or span.name


def is_replay(span: Span) -> bool:
    """Return whether the call is a copy of one that is counted in an earlier run."""
    return span.duplicate and span.call is not None


def _message(span: Span) -> str:
    if span.status == "crashed":
        return "crashed: its process ended while it was open"
    return (span.error or "").strip() or "no reason was recorded"


def _is_propagated(span: Span, trace: Trace) -> bool:
    """Return whether the span failed only because one of its children did."""
    children = trace.children(span)
    failed = [child for child in children if child.status == span.status]
    if not failed or not span.error:
        return bool(failed)
    last = max(reversed(children), key=lambda child: child.end_us)
    # An exit status carries no text from one process to the next, and giving up adds no cause.
    if last.status == "error" and (last.kind == "attempt" or "command" in (span.kind, last.kind)):
        return True
    error_text = f"{span.error[:_SEARCH_LENGTH]}\n{text_of(span.data.get('traceback', ''))}"
    return any(
        not child.error or child.error[:_SEARCH_LENGTH].split(": ", 1)[-1] in error_text
        for child in failed
    )


class Causes:
    """Names the causes of failures.

    Args:
        user: The regular expressions of each of the user's own causes, in the order to try them.
    """

    def __init__(self, user: Mapping[str, Sequence[str]] | None = None) -> None:
        self._user = user or {}
        self._cached_match = lru_cache(4096)(self._match)

    def of(self, failure: Failure) -> str:
        """Return the user's cause that matches, or a built-in one, or the message's template."""
        return (
            "crashed" if failure.span.status == "crashed" else self._cached_match(failure.message)
        )

    def _match(self, message: str) -> str:
        text = message
        if len(message) > 2 * _SEARCH_LENGTH:
            text = f"{message[:_SEARCH_LENGTH]}\n{message[-_SEARCH_LENGTH:]}"
        for name, patterns in self._user.items():
            if any(re.search(pattern, text, re.IGNORECASE | re.MULTILINE) for pattern in patterns):
                return name
        # A file called timeout.py is not a timeout.
        words = re.sub(f"{_PATH}|{_FILE}", " ", re.sub(r"\bhttp/[\d.]+", "http", text.lower()))
        causes = (
            name for name, pattern in _BUILT_IN_CAUSES.items() if re.search(pattern, words, re.M)
        )
        return next(causes, None) or message_template(message)


def message_template(message: str) -> str:
    """Replace the numbers, paths, ids and durations in a message, so that its repeats are equal."""
    text = one_line(message, 400)
    for pattern, placeholder in _PLACEHOLDERS:
        text = re.sub(pattern, placeholder, text)
    return one_line(text, 100)
