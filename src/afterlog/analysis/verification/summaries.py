"""The lines by which test runners, linters and compilers say how they ended.

Each pattern is matched at the start of a line, after any indent and any task runner's prefix.
"""

import re
from functools import cache
from typing import NamedTuple

from afterlog.analysis.verification.programs import CheckKind
from afterlog.model.colours import without_colours

_SOME = r"[1-9]\d*"
_PLACE = r"\S+:\d+(?::\d+)?:"

# The kind is `check` where tools of several kinds print the same line.
_FAILED: tuple[tuple[str, CheckKind, str], ...] = (
    ("pytest", "test", rf"(?:=+ )?(?:\d+ \w+, )*{_SOME} (?:failed|errors?)\b.* in [\d.]+ ?s"),
    ("pytest", "test", r"(?:FAILED|ERROR) \S+\.py|=+ (?:FAILURES|ERRORS) =+"),
    ("pytest, others", "test", rf"(?:\d+ \w+, )*{_SOME} failed(?:, \d+ \w+)*$"),
    ("unittest", "test", r"FAILED \((?:failures|errors)="),
    ("mypy", "types", rf"Found {_SOME} errors? in \d+ files? \("),
    ("pyright", "types", rf"{_SOME} errors?, \d+ warnings?, "),
    ("ruff, biome, tsc", "check", rf"Found {_SOME} (?:errors?|diagnostics?)\b(?!.* 0 remaining)"),
    ("ruff, flake8", "lint", rf"{_PLACE} [A-Z]+\d{{3,4}}\b"),
    ("ruff, black", "lint", r"[Ww]ould reformat|\d+ files? would be reformatted"),
    ("pre-commit", "check", r"\S.*\.{3}Failed$"),
    ("tox, nox", "check", r"evaluation failed :\(|nox > Session \S+ failed"),
    ("jest, vitest", "test", rf"(?:Tests|Test Suites|Test Files):? +{_SOME} failed"),
    ("vitest", "test", rf"Errors +{_SOME} errors?$"),
    (
        "bun, mocha, playwright",
        "test",
        rf"{_SOME} (?:fail|failing|failed|errors?(?=\n +\d+ expect))$|\(fail\) ",
    ),
    ("node, TAP", "test", rf"[#ℹ] fail +{_SOME}|not ok \d+ (?!.*# TODO)"),
    ("deno", "test", r"FAILED \| \d+ passed"),
    ("tsc", "types", r"(?:\S.*[:-] )?error TS\d+:"),
    ("svelte-check", "types", rf"svelte-check found {_SOME} error"),
    ("eslint", "lint", rf"✖ \d+ problems? \({_SOME} error|\d+:\d+ +[Ee]rror:? "),
    ("oxlint", "lint", rf"Found \d+ warnings? and {_SOME} error"),
    ("prettier", "lint", r"\[warn\] Code style issues found"),
    ("markdownlint", "lint", r"\S+:\d+(?::\d+)? (?:error )?MD\d+/"),
    ("husky, lint-staged", "check", r"husky - \S+ \w+ (?:failed|exited)|\[FAILED\] "),
    ("next, vite", "build", "Failed to compile|error during build|> Build error occurred"),
    ("go test, jest", "test", r"--- FAIL: |FAIL(?:$|[\t ]+\S)|panic: test timed out"),
    ("gotestsum", "test", r"DONE \d+ tests.* \d+ (?:failure|error)"),
    ("golangci-lint", "lint", rf"{_SOME} issues:"),
    ("go build, go vet", "check", r"(?:vet: )?\S+\.go:\d+:\d+: "),
    (
        "cargo test",
        "test",
        r"test result: FAILED|test \S+ \.\.\. FAILED|error: test (?:run )?failed",
    ),
    ("rustc", "check", r"error\[E\d+\]|error: could not compile"),
    ("rustfmt", "lint", r"Diff in \S+\.rs"),
    (
        "rspec, minitest, ExUnit",
        "test",
        rf"\d+ (?:example|run|test|doctest)s?,.* {_SOME} (?:failure|error)",
    ),
    ("rubocop", "lint", rf"\d+ files? inspected, {_SOME} offenses? detected(?!.* corrected)"),
    ("phpunit", "test", r"(?:FAILURES|ERRORS)!$"),
    ("phpstan", "types", r"\[ERROR\] Found \d+ error"),
    ("maven", "test", rf"(?:\[\w+\] )?Tests run: \d+,.* (?:Failures|Errors): {_SOME}"),
    ("maven, gradle, xcodebuild", "check", r"(?:\[\w+\] |\*\* )?(?:BUILD|TEST) FAIL(?:URE|ED)"),
    ("dotnet", "test", rf"Failed! +- Failed:|Test summary: .*failed: {_SOME}"),
    ("dotnet", "build", r"Build FAILED|Build failed with|\S.*: error [A-Z]+\d+:"),
    (
        "XCTest",
        "test",
        rf"Executed \d+ tests?, with .*\b{_SOME} failures? |\S+ Test run with .* failed",
    ),
    ("dart", "test", r"[\d:]+ \+\d+.*: Some tests failed"),
    ("dart analyze", "lint", r"(?:error|warning) [•-] \S.* [•-] \w+$"),
    ("ctest", "test", rf"\d+% tests passed, {_SOME} tests? failed"),
    ("gcc, clang, javac, swiftc, mypy", "check", rf"{_PLACE} (?:fatal )?error: "),
    ("shellcheck", "lint", r"\^-*\^? SC\d+"),
    ("make, ninja", "check", r"g?make(?:\[\d+\])?: \*\*\* \[|ninja: build stopped"),
    ("npm", "check", r"npm (?:ERR!|error) (?:Lifecycle script|code \d|Test failed)"),
    ("pnpm, yarn", "check", r"\[?(?:ELIFECYCLE|ERR_PNPM_\w+_FAIL)|error Command failed with exit"),
    ("bun", "check", rf'error: script "\S+" exited with code|Exited with code {_SOME}'),
    ("mise, just", "check", r"(?:mise )?ERROR task failed|error: [Rr]ecipe .* failed"),
    (
        "task, rake, turbo, nx",
        "check",
        r"task: Failed to run|rake aborted|ERROR +run failed|Failed(?: tasks:|: +\S+#)",
    ),
    (
        "other scripts",
        "test",
        rf"(?:Results?|Tests?|Total|Summary)\b.*\d passed\b.* {_SOME} failed\b",
    ),
)

_PASSED: tuple[tuple[str, CheckKind, str], ...] = (
    ("pytest", "test", rf"(?:=+ )?{_SOME} passed\b.* in [\d.]+ ?s"),
    (
        "unittest, phpunit",
        "test",
        r"OK \((?:skipped=|expected |\d+ tests?)|Ran [1-9]\d* tests? in \S+\s+OK$",
    ),
    ("pytest, others", "test", rf"{_SOME} passed(?:, \d+ \w+)*$"),
    ("mypy", "types", "Success: no issues found"),
    ("pyright", "types", r"0 errors, \d+ warnings?, "),
    ("ruff", "lint", r"All checks passed!|\d+ files? already formatted|Found .* 0 remaining"),
    ("black, pylint", "lint", r"\d+ files? would be left unchanged|Your code has been rated at 10"),
    ("pre-commit", "check", r"\S.*\.{3}Passed$"),
    ("lint-staged, lefthook", "check", r"(?:\[COMPLETED\]|✔) Running tasks|summary: \(done in"),
    ("tox, nox", "check", r"congratulations :\)|nox > Session \S+ was successful"),
    ("jest, vitest", "test", rf"(?:Tests|Test Suites|Test Files):? +(?:\d+ \w+, )*{_SOME} passed"),
    ("bun, mocha, playwright", "test", rf"0 fail$|{_SOME} (?:passing|passed) \("),
    ("node, deno", "test", r"[#ℹ] fail +0$|ok \| \d+ passed"),
    ("svelte-check", "types", "svelte-check found 0 errors"),
    ("eslint", "lint", r"✖ \d+ problems? \(0 errors|✔ No ESLint warnings"),
    ("biome, oxlint", "lint", r"Checked \d+ files? in |Found \d+ warnings? and 0 errors"),
    ("prettier", "lint", "All matched files use Prettier"),
    ("next, vite, tsup", "build", r"✓ (?:Compiled successfully|built in)|.{0,12}Build success in"),
    ("next", "build", r"[○ƒ] +\((?:Static|Dynamic)\) "),
    ("go test", "test", r"ok +\t?\S+\s+(?:[\d.]+s|\(cached\))|PASS$"),
    ("gotestsum", "test", r"DONE \d+ tests"),
    ("golangci-lint", "lint", r"0 issues\."),
    ("cargo test, nextest", "test", r"test result: ok|Summary \[.* tests? run: \d+ passed"),
    ("cargo", "build", r"Finished .* target\(s\) in"),
    ("rspec, minitest, ExUnit", "test", r"\d+ (?:example|run|test|doctest)s?,.* 0 failures"),
    ("rubocop", "lint", r"\d+ files? inspected, no offenses"),
    ("phpstan", "types", r"\[OK\] No errors"),
    ("maven, gradle, xcodebuild", "check", r"(?:\[\w+\] |\*\* )?(?:BUILD|TEST) SUCCE(?:SS|EDED)"),
    ("dotnet", "test", r"Passed! +- Failed: +0|Test summary: .*failed: 0"),
    ("dotnet, swift", "build", "Build succeeded|Build complete!"),
    ("XCTest", "test", r"Executed \d+ tests?, with .*\b0 failures|\S+ Test run with .* passed"),
    ("dart", "check", r"[\d:]+ \+\d+.*: All tests passed|No issues found!"),
    ("ctest", "test", "100% tests passed"),
    ("turbo, nx", "check", r"Tasks: +\d+ successful, \d+ total|NX +Successfully ran"),
    ("other scripts", "test", r"(?:Results?|Tests?|Total|Summary)\b.*\d passed\b.* 0 failed\b"),
)

_ROWS = (*_FAILED, *_PASSED)

# Such as `[lint] ` from mise, `web:test: ` from turbo, and `@app/web test: ` from pnpm and bun.
_TASK_PREFIX = r"\[[\w:./-]+\]|[@\w./-]+[: ][a-z][\w:-]*:"
_INDENT = r"[ \t\u2009]*"
_END = 1500
_MAX_LINE = 400
_MAX_TEXT = 200_000


class Summary(NamedTuple):
    """A line of output that tells how a check ended."""

    passed: bool
    kind: CheckKind
    line: str


def find_summaries(output: str) -> list[Summary]:
    """Return the lines of a program's output that report a pass or a failure, in order."""
    if len(output) > _MAX_TEXT:
        output = output[: _MAX_TEXT // 2] + "\n" + output[-_MAX_TEXT // 2 :]
    text = "\n".join(line[:_MAX_LINE].rstrip() for line in without_colours(output).splitlines())
    summaries = []
    for match in _any_summary().finditer(text):
        row = (match.lastindex or 0) - 2  # the first group marks where the line's own text begins
        line = " ".join(text[match.start(1) : match.end()].split()).strip("= ")
        summaries.append(Summary(row >= len(_FAILED), _ROWS[row][1], line))
    return summaries


def last_summaries(output: str) -> list[Summary]:
    """Return the summaries at the end of an output, which is much quicker if it is long."""
    return find_summaries(output if len(output) <= _END else output[-_END:].partition("\n")[2])


@cache
def _any_summary() -> re.Pattern[str]:
    """Return one pattern for a whole line. An empty group after each row tells which matched."""
    rows = "|".join(f"(?:{pattern})()" for _, _, pattern in _ROWS)
    start = rf"^{_INDENT}(?:(?:{_TASK_PREFIX}) {_INDENT})??(?![ \t])()"
    return re.compile(f"{start}(?:{rows}).*", re.MULTILINE)
