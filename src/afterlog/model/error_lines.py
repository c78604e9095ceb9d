"""Picks the line of a program's output that says why it failed."""

import re

_ERROR_NAME = r"(?:error|exception)(?=[:\[\s]|$)"
_FAILURE_WORD = (
    "fatal|panic(?:ked)?|fail(?:ed|ures?|s)?|denied|refused|cannot|can't|could ?n[o']t|unable"
    "|not found|no such|no rule|invalid|missing|timed out|abort(?:ed|ing)?"
    "|not (?:allowed|permitted)"
    r"|unknown (?:option|flag|command)|unrecogni[sz]ed|illegal|no (?:\w+ ){1,2}found|is a directory"
)
_NAMES_ERROR = rf"(?i){_ERROR_NAME}|\b(?:{_FAILURE_WORD})\b"

_SOURCE_POSITION = r"(?:\[\S+\] |vet: )?\S+\.\w+(?::\d+:\d+:|\(\d+,\d+\):|:\d+:\d+ -)"
DIAGNOSTIC = rf"{_SOURCE_POSITION} (?!warning|note|too many errors)\S"
"""The start of a compiler's or a linter's error, as in `./cart.go:9:2: undefined: price`."""

EXIT_PREFIX = r"\Aexit code -?\d+: "
"""What `failure_reason` puts before a command's own words."""

_DECISIVE = f"{DIAGNOSTIC}|fatal: "

# What runners and runtimes print around the line that says what went wrong.
_NO_WORDS = r"\W*$"
_NODE_TRACEBACK = r"at \S.*[\d)]$|node\.js v"
_ADVICE = "note: |hint: |help: |usage: |(try|see|run) .*--help|for more info"
_MAKE = r"g?make(\[\d+\])?: (\*\*\* \[|leaving)"
_NPM = r"npm (err!|error) *(a complete log|\S*\.log$|$)"
_YARN_OR_PNPM = r"info visit|\W*elifecycle|error command failed with exit|error: script .* exited"
_CARGO = "error: could not compile|error: aborting due to"
_OTHER_RUNNERS = r"exit status \d|afterlog: |error: recipe .* failed|(\[\S+\] )?error task failed"
_PASSED_TEST = r"(\S+ )?(\(pass\)|✓|--- pass:) "
_TRAILER = f"(?i){_PASSED_TEST}|" + "|".join(
    (_NO_WORDS, _NODE_TRACEBACK, _ADVICE, _MAKE, _NPM, _YARN_OR_PNPM, _CARGO, _OTHER_RUNNERS)
)
# Source code, as a compiler quotes it or as `grep -n`, `cat -n` or `diff` print it.
_QUOTED_SOURCE = r"\t| {4}|[+-]\s|\s*\d+(?:[:-]\s|\t| \|)|\S+\.\w+[:-]\d+[:-](?:\t|  )"
_CODE = r"[(){};=#\t]|//"
_PLACE = r"(?:\[\S+\] |vet: )?\S+\.\w+:\d+:|E  "
_NESTED_FAILURE = r"afterlog: .* FAILED \((.*)\) in \S+$"
_EXCEPTION = r"[\w.]+(?:Error|Exception): "
_MAX_LINES = 100
_MAX_LINE_LENGTH = 500


def error_line(output: str, *, or_last: bool = False) -> str | None:
    """Return a compiler's or git's first error, or else the last line that names one, or None.

    With `or_last`, fall back on the last line that has any words.
    """
    last = weak = None
    lines = output.rsplit("\n", _MAX_LINES)[-_MAX_LINES:]
    decisive = next((line for line in lines if re.match(_DECISIVE, line[:_MAX_LINE_LENGTH])), "")
    for whole_line in reversed(lines):
        line = whole_line.strip()
        if nested := re.match(_NESTED_FAILURE, line):
            return nested[1]
        if re.match(_TRAILER, line[:_MAX_LINE_LENGTH]):
            continue
        if decisive:
            return decisive.strip()
        line = line.strip("= ")
        last = last or line
        is_source = re.match(_QUOTED_SOURCE, whole_line[:_MAX_LINE_LENGTH])
        if re.search(_NAMES_ERROR, line[:_MAX_LINE_LENGTH]):
            if not (line.isalpha() or is_source):
                return line
            # "FAIL" alone says little, and an indented line is a message only if it is not code.
            if not re.search(_CODE, line) or re.match(_EXCEPTION, line[:_MAX_LINE_LENGTH]):
                weak = weak or line
    return weak or (last if or_last else None)


def error_lines(output: str) -> list[str]:
    """Return every line that names an error or gives a place in the source."""
    lines = (line[:_MAX_LINE_LENGTH].strip() for line in output.split("\n"))
    return [line for line in lines if re.search(_NAMES_ERROR, line) or re.match(_PLACE, line)]


def failure_reason(output: str, exit_code: int | None = None) -> str:
    """Return why a tool failed, in one line of its own words.

    A command's reason is near the end of its output, and is given after its exit code. Any other
    tool starts with its message, and may go on to quote what it was given.
    """
    first = output.lstrip().partition("\n")[0].rstrip()
    if exit_code:
        is_short = output.strip().count("\n") < 2
        line = error_line(output) or (first if is_short else "")
        return f"exit code {exit_code}: {line}" if line else f"exit code {exit_code}"
    is_sentence = first.endswith(".") and not first.endswith("..")
    if is_sentence or error_line(first):
        return first
    return error_line(output) or first or "failed"
