"""The line of a program's output that says why it failed."""

import re

_TROUBLE = (
    r"(?i)(?:error|exception)(?=[:\[\s]|$)|\b(?:fatal|panic(?:ked)?|fail(?:ed|ures?|s)?|denied"
    r"|refused|cannot|can't|could ?n[o']t|unable|not found|no such|no rule|invalid|missing"
    r"|timed out|abort(?:ed|ing)?)\b"
)
# What runners and runtimes print after the line that says what went wrong.
_SIGN_OFF = (
    r"(?i)\W*$|at \S.*[\d)]$|node\.js v|note: |hint: |help: |usage: |(try|see|run) .*--help"
    r"|for more info|g?make(\[\d+\])?: (\*\*\* \[|leaving)|exit status \d|afterlog: "
    r"|npm (err!|error) *(a complete log|\S*\.log$|$)|info visit|\W*elifecycle"
    r"|error command failed with exit|error: recipe .* failed|error: could not compile"
)
_NESTED_FAILURE = r"afterlog: .* FAILED \((.*)\) in \S+$"
_LINES_SEARCHED = 100
_START_SEARCHED = 500


def error_line(output: str, *, or_last: bool = False) -> str | None:
    """The last line that plainly names trouble or, if none does and `or_last`, says anything."""
    last = bare = None
    for line in map(str.strip, output.rsplit("\n", _LINES_SEARCHED)[-_LINES_SEARCHED:][::-1]):
        if nested := re.match(_NESTED_FAILURE, line):
            return nested[1]
        if re.match(_SIGN_OFF, line[:_START_SEARCHED]):
            continue
        line = line.strip("= ")
        last = last or line
        if re.search(_TROUBLE, line[:_START_SEARCHED]):
            if not line.isalpha():
                return line
            bare = bare or line  # "FAIL" alone says the least
    return bare or (last if or_last else None)
