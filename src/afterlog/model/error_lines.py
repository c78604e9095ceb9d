"""Picks the line of a program's output that says why it failed."""

import re

_ERROR_NAME = r"(?:error|exception)(?=[:\[\s]|$)"
_FAILURE_WORD = (
    "fatal|panic(?:ked)?|fail(?:ed|ures?|s)?|denied|refused|cannot|can't|could ?n[o']t|unable"
    "|not found|no such|no rule|invalid|missing|timed out|abort(?:ed|ing)?"
)
_NAMES_ERROR = rf"(?i){_ERROR_NAME}|\b(?:{_FAILURE_WORD})\b"

# What runners and runtimes print after the line that says what went wrong.
_NO_WORDS = r"\W*$"
_NODE_TRACEBACK = r"at \S.*[\d)]$|node\.js v"
_ADVICE = "note: |hint: |help: |usage: |(try|see|run) .*--help|for more info"
_MAKE = r"g?make(\[\d+\])?: (\*\*\* \[|leaving)"
_NPM = r"npm (err!|error) *(a complete log|\S*\.log$|$)"
_YARN_OR_PNPM = r"info visit|\W*elifecycle|error command failed with exit"
_OTHER_RUNNERS = r"exit status \d|afterlog: |error: recipe .* failed|error: could not compile"
_TRAILER = "(?i)" + "|".join(
    (_NO_WORDS, _NODE_TRACEBACK, _ADVICE, _MAKE, _NPM, _YARN_OR_PNPM, _OTHER_RUNNERS)
)
_NESTED_FAILURE = r"afterlog: .* FAILED \((.*)\) in \S+$"
_MAX_LINES = 100
_MAX_LINE_LENGTH = 500


def error_line(output: str, *, or_last: bool = False) -> str | None:
    """Return the last line of the output that names an error, or None.

    With `or_last`, fall back on the last line that has any words.
    """
    last = single_word = None
    lines = output.rsplit("\n", _MAX_LINES)[-_MAX_LINES:]
    for line in map(str.strip, reversed(lines)):
        if nested := re.match(_NESTED_FAILURE, line):
            return nested[1]
        if re.match(_TRAILER, line[:_MAX_LINE_LENGTH]):
            continue
        line = line.strip("= ")
        last = last or line
        if re.search(_NAMES_ERROR, line[:_MAX_LINE_LENGTH]):
            if not line.isalpha():
                return line
            single_word = single_word or line  # "FAIL" alone says the least
    return single_word or (last if or_last else None)
