"""Decides how a check ended, from its command, its exit code and its output."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from afterlog.analysis.shell import Command
from afterlog.analysis.verification.programs import CheckKind, Program
from afterlog.analysis.verification.summaries import Summary, find_summaries, last_summaries
from afterlog.model.values import NOT_STORED

Result = Literal["passed", "failed", "unknown"]
Script = Sequence[tuple[Command, Program | None]]
"""The commands of a step, each with what it checks."""


class Check(NamedTuple):
    """How the checks of one step ended.

    Attributes:
        kinds: What the step checked.
        result: `failed` if any check failed, `passed` if all passed, and otherwise `unknown`.
        line: The line of output that tells, if one does.
        failed_kinds: The kinds that failed, where the output tells them from the others.
    """

    kinds: frozenset[CheckKind]
    result: Result
    line: str | None = None
    failed_kinds: frozenset[CheckKind] = frozenset()


# The shell's codes for a program that could not start, ran out of time or was stopped.
_NO_VERDICT_CODES = frozenset({-1, 124, 126, 127, 130, 137, 141, 143, 144})
_RARELY_FAIL = r"cd|echo|printf|export|set|source|\.|tail|head|tee|cat|true|sleep"
_NOT_SHOWN = (NOT_STORED, "<persisted-output>")
_PIPE_STATUS = r"\$\{PIPESTATUS\[0\]\}|\$\{?pipestatus\[1\]\}?"
_DROPS_NOISE = r"(?:grep|rg) -[a-zA-Z]*v"
_NOT_INSTALLED = (
    r"command not found|: not found$|no module named '?(?:pytest|mypy|ruff)"
    r"|could not determine executable|command \S+ not found|_UNSUPPORTED_ENGINE"
)
_NO_SUCH_TASK = (
    r"missing script|script not found|none of the selected packages"
    r"|no projects matched|no rule to make target"
    r"|no task \S+ found|could not find `cargo\.toml`|could not read package\.json"
)
_BAD_COMMAND_LINE = (
    r"\bcd:.* no such file|can't open file|no matches found:"
    r"|(?:cannot find|does not contain) main module"
    r"|(?:unrecognized|unknown|unexpected) (?:subcommand|command|argument|option|flag)"
)
_NOT_ALLOWED = "requires? approval|<tool_use_error>|hook error|permission to use"
_NO_TESTS = (
    "no tests? (?:files )?(?:found|ran)|no packages to test|did not match any packages"
    "|^Ran 0 tests|^ERROR: file or directory not found"
)
_PYTEST_RAN_NONE = "ERROR: file or directory not found"
_NEVER_RAN = "(?im)" + "|".join(
    (_NOT_INSTALLED, _NO_SUCH_TASK, _BAD_COMMAND_LINE, _NOT_ALLOWED, _NO_TESTS)
)
_MAX_COMPLAINT = 3000
_BAD_WORD = r"err_\w+|errors?|fail(?:ed|ure)?|fatal|panic|cannot|denied|killed|not found|no such"
_SOUNDS_BAD = rf"(?i)(?<!\b0 )(?<!no )\b(?:{_BAD_WORD})\b"


def judge(script: Script, exit_code: int | None, output: str) -> Check:
    """Return how a script's checks ended.

    Args:
        script: Its commands, of which at least one is a check.
        exit_code: The exit code of the whole script, or None if it is not known.
        output: What it printed.
    """
    checks = [(command, program) for command, program in script if program]
    kinds = frozenset(program.kind for _, program in checks)
    exits_well = exit_code == 0 and all(command.sets_exit_code for command, _ in checks)
    summaries = last_summaries(output) if exits_well else find_summaries(output)
    passes = [summary for summary in summaries if summary.passed]
    passed = Check(kinds, "passed", passes[-1].line if passes else None)
    if says_nothing_ran(output):
        return Check(kinds, "unknown")
    # A wrapper may hide the exit code, so a failure that is the last word outweighs it.
    ends_badly = script[-1][1] and summaries and not summaries[-1].passed
    if exits_well and not ends_badly:
        return passed
    if failures := [summary for summary in summaries if not summary.passed]:
        return _failure(kinds, failures)
    if exit_code in _NO_VERDICT_CODES:
        return Check(kinds, "unknown")
    if exit_code and _only_checks_can_fail(script):
        return Check(kinds, "failed")
    # The last check decides, since those before it have shown no failure.
    index = max(index for index, (_, program) in enumerate(script) if program)
    command, program = checks[-1]
    echoed = _echoed_result(command, script[index + 1 : index + 2 + len(command.piped_to)], output)
    # After `cd app && pytest`, the echoed code may be that of `cd`.
    follows_another = index and script[index - 1][0].operator == "&&" and not script[index - 1][1]
    if echoed == "passed" or (echoed and not follows_another):
        return (
            passed
            if echoed == "passed"
            else Check(kinds, "failed", None, frozenset({program.kind}))
        )
    if not _is_cut_short(command, output):
        if any(_is_about(summary, program, alone=len(checks) == 1) for summary in passes):
            return passed
        is_silent = program.names_failure and not re.search(_SOUNDS_BAD, output)
        if is_silent and exit_code == 0 and _shows_all_failures(command, output):
            return passed
    return Check(kinds, "unknown")


def judge_hooks(exit_code: int | None, output: str) -> Check | None:
    """Return how the checks in a git command's hooks ended, or None if its output shows none."""
    summaries = find_summaries(output)
    kinds = frozenset(summary.kind for summary in summaries)
    if failures := [summary for summary in summaries if not summary.passed]:
        return _failure(kinds, failures) if exit_code else Check(kinds, "unknown")
    if not summaries:
        return None
    return Check(kinds, "unknown") if exit_code else Check(kinds, "passed", summaries[-1].line)


def says_nothing_ran(output: str) -> bool:
    """Return whether an output is a complaint that the program, task or tests were not found."""
    is_short = len(output) < _MAX_COMPLAINT
    if not (re.search(_NEVER_RAN, output) if is_short else _PYTEST_RAN_NONE in output):
        return False
    # A task runner's own line of failure does not show that anything started.
    return not any(summary.passed or summary.kind != "check" for summary in find_summaries(output))


def _echoed_result(check: Command, following: Script, output: str) -> Result | None:
    """Return the result that `&& echo OK` or `; echo "exit: $?"` printed after a check."""
    words = following[-1][0].words if len(following) > len(check.piped_to) else []
    if words[:1] != ["echo"]:
        return None
    text = " ".join(words[1:])
    before, *after = re.split(_PIPE_STATUS if check.piped_to else r"\$\?", text, maxsplit=1)
    if after:
        codes = re.findall(rf"(?m)^{re.escape(before)}(\d+){re.escape(after[0])}$", output)
        if not codes or int(codes[-1][:9]) in _NO_VERDICT_CODES:
            return None
        return "passed" if codes[-1] == "0" else "failed"
    return "passed" if check.operator == "&&" and text and text in output.splitlines() else None


def _failure(kinds: frozenset[CheckKind], failures: list[Summary]) -> Check:
    """Return a failed check, with the last line that is a runner's own rather than a wrapper's."""
    specific = [failure for failure in failures if failure.kind != "check"]
    named = frozenset(failure.kind for failure in specific)
    lines = [failure.line for failure in specific or failures[:1]]
    line = next((line for line in reversed(lines) if " " in line), lines[-1])
    return Check(kinds, "failed", line, named)


def _only_checks_can_fail(script: Script) -> bool:
    """Return whether the script's failure must be that of a check."""
    suspects = [
        program
        for command, program in script
        if command.sets_exit_code and not re.fullmatch(_RARELY_FAIL, command.words[0])
    ]
    return bool(suspects) and all(suspects)


def _is_about(summary: Summary, program: Program, *, alone: bool) -> bool:
    """Return whether a line that reports a pass can be the program's last word."""
    if program.kind == "test":
        return summary.kind in ("test", "check")
    return alone or summary.kind in (program.kind, "check") or program.kind == "check"


def _is_cut_short(command: Command, output: str) -> bool:
    """Return whether `head` may have dropped the end of the command's output."""
    for program, *arguments in command.piped_to:
        if program == "head":
            number = re.search(r"\d+", " ".join(arguments))
            return output.count("\n") + 1 >= (int(number[0][:9]) if number else 10)
    return False


def _shows_all_failures(command: Command, output: str) -> bool:
    """Return whether the end of the command's output reached the step's output."""
    filters = {
        words[0] for words in command.piped_to if not re.match(_DROPS_NOISE, " ".join(words))
    }
    is_kept = filters <= {"tail", "head", "tee", "cat"} and not command.writes
    return is_kept and command.operator != "&" and not output.startswith(_NOT_SHOWN)
