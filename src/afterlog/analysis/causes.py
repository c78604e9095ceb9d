"""Groups failures by what would fix them."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from afterlog.analysis.failures import Failure
from afterlog.analysis.known_causes import (
    CHECK_CAUSES,
    COMPILE_ERROR,
    KNOWN_CAUSES,
    RULE_IDS,
    KnownCause,
)
from afterlog.model.colours import without_colours
from afterlog.model.error_lines import DIAGNOSTIC, EXIT_PREFIX
from afterlog.model.values import one_line

_PATH = r"(?<![\w.~@+%:/\\-])[\w.~@+%:-]*[/\\][\w.~@+%:/\\?&=#-]*\w/?"
_FILE = r"(?<![\w.-])[\w-]+(?:\.[\w-]+)*\.[a-z][a-z0-9]{0,4}(?![\w(]|\.\w)"
_QUOTED_PATH = r"""(?<!\w)(['"`])[^'"`]*<path>[^'"`]*\1"""
_TIME_UNIT = "[nµum]?s|m|h|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?"
_DURATION = rf"(?<![\w.])(?:\d+(?:\.\d+)? ?(?:{_TIME_UNIT})(?![^\W\d]))+"
_NUMBER = r"(?<![\w-])-?\d+(?:[.,:]\d+)*(?:[kKMG]i?B|[%B])?(?![\w-])"
_ID = r"(?<![\w-])(?:[\w-]*\d[\w-]*|[a-f]{7,}\b)"
_SEVERAL_NUMBERS = r"<n>(?:[ ,.:]*<n>)+"
_PLACEHOLDERS = (
    (EXIT_PREFIX, ""),
    (f"{_PATH}|{_FILE}", "<path>"),
    (_QUOTED_PATH, "<path>"),
    (_DURATION, "<n>"),
    (_NUMBER, "<n>"),
    (_ID, "<n>"),
    (_SEVERAL_NUMBERS, "<n>"),
)
_DID_NOT_COMPILE = r"\[(?:build|setup) failed\]|\(typecheck\)$|^error: could not compile"
_SEARCH_LENGTH = 2000
"""How many characters at each end of a message are searched for a cause."""

_CHECK_OUTPUT_LENGTH = 50_000
_MAX_LINE_LENGTH = 500


class NamedCause(NamedTuple):
    """What one failure is grouped under.

    Attributes:
        name: The group.
        advice: What would prevent it, if that is known.
        example: The line that shows it best.
        rules: The linter's or the compiler's rules that were broken.
    """

    name: str
    advice: str | None
    example: str
    rules: frozenset[str] = frozenset()


class Causes:
    """Names the causes of failures.

    Args:
        user: The regular expressions of each of the user's own causes, in the order to try them.
    """

    def __init__(self, user: Mapping[str, Sequence[str]] | None = None) -> None:
        self._user = user or {}

    def of(self, failure: Failure) -> NamedCause:
        """Return the user's cause that matches, or a built-in one, or the message's template."""
        span, message = failure.span, failure.message
        if span.status == "crashed":
            return NamedCause("crashed", None, message)
        for name, patterns in self._user.items():
            if any(re.search(pattern, _both_ends(message), re.I | re.M) for pattern in patterns):
                return NamedCause(name, None, message)
        # An exception, or an agent's refusal to start the command, says more than that it failed.
        has_run = failure.output and (not span.origin or "exit_code" in span.data)
        if span.check == "failed" and (has_run or span.status == "ok"):
            return _failed_check(failure)
        if known := _known_cause(message):
            return NamedCause(*known, message)
        if failure.command and re.fullmatch(r"exit code -?\d+", message):
            return NamedCause(f"{failure.command}: {message}", None, message)
        return NamedCause(message_template(message), None, message)


@lru_cache(4096)
def message_template(message: str) -> str:
    """Replace the numbers, paths, ids and durations in a message, so that its repeats are equal."""
    text = one_line(without_colours(message), 400)
    for pattern, placeholder in _PLACEHOLDERS:
        text = re.sub(pattern, placeholder, text)
    return one_line(text, 100)


def _failed_check(failure: Failure) -> NamedCause:
    """Group a check by its kind, or with the compiler's errors if it never got to run."""
    span = failure.span
    output = _both_ends(failure.output, _CHECK_OUTPUT_LENGTH)
    lines = [line[:_MAX_LINE_LENGTH].rstrip() for line in output.split("\n")]
    diagnostic = next((line for line in lines if re.match(DIAGNOSTIC, line)), None)
    kinds = span.failed_kinds
    cause = CHECK_CAUSES.get(kinds[0] if len(kinds) == 1 else "", CHECK_CAUSES["check"])
    text = "\n".join([*lines, span.check_line or ""])
    rules = {"".join(groups) for groups in re.findall(RULE_IDS, text, re.M)} - {"typecheck"}
    if re.search(_DID_NOT_COMPILE, text, re.M) or (kinds == ("build",) and (diagnostic or rules)):
        cause = COMPILE_ERROR
    if cause is CHECK_CAUSES["test"]:  # whatever the tests print is not a linter's
        diagnostic, rules = None, set()
    rules.update(finding.rule for finding in span.findings or ())
    example = diagnostic or span.check_line or failure.message
    return NamedCause(cause.name, cause.advice, example, frozenset(rules))


@lru_cache(4096)
def _known_cause(message: str) -> tuple[str, str | None] | None:
    """Return the name and the advice of the first built-in cause that fits a message."""
    text = _both_ends(message)
    if re.match(DIAGNOSTIC, re.sub(EXIT_PREFIX, "", text)[:_MAX_LINE_LENGTH]):
        return COMPILE_ERROR.name, COMPILE_ERROR.advice
    # A file called timeout.py is not a timeout.
    words = re.sub(f"{_PATH}|{_FILE}", " ", re.sub(r"(?i)\bhttp/[\d.]+", "http", text))
    for cause in KNOWN_CAUSES:
        if match := re.search(cause.pattern, text if "{}" in cause.name else words, re.I | re.M):
            return _filled_in(cause, next(filter(None, match.groups()), ""))
    return None


def _filled_in(cause: KnownCause, subject: str) -> tuple[str, str | None]:
    return cause.name.format(subject), cause.advice and cause.advice.format(subject)


def _both_ends(text: str, length: int = _SEARCH_LENGTH) -> str:
    return f"{text[:length]}\n{text[-length:]}" if len(text) > 2 * length else text
