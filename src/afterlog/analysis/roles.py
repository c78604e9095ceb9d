"""Classifies spans: which ones edit code, and which ones test, lint or verify it."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

from afterlog.analysis.shell import Command, arguments, code_mode, commands, script_of
from afterlog.config.symptoms import SymptomSettings
from afterlog.model.rows import Span
from afterlog.model.values import NOT_STORED, text_of

Resolve = Callable[[Any], Any]
"""Returns a stored value with each content reference replaced by its content."""

# Names are normalized before they are matched, so `edit-file`, `edit_file` and `EditFile` are one.
_EDIT_TOOLS = (
    "(?:edit|write|create|update|patch|modify|delete|save) (?:files?|code)",
    "(?:file|code) (?:edit|write|create|delete|change)",
    "(?:multi|notebook) edit",
    "apply (?:patch|diff|edits?)",
    "str replace.*|search replace|write to file|replace in file",
)
# A plain step with one of these names may be writing anything, so it must name a file.
_EDIT_VERBS = frozenset({"edit", "write", "replace", "patch"})
_TEST_LEVEL = "unit|integration|smoke|e2e|all|the"
_CHECK_NOUN = "tests?|checks?|type ?check|validate|validation|verification|linter"
_VERIFY_STEPS = (
    f"(?:run )?(?:(?:{_TEST_LEVEL}) )?(?:{_CHECK_NOUN})(?: run| suite)?",
    "(?:run |effect )?(?:verify|lint)(?: .*)?",
)

_PYTHON_CHECKERS = (
    r"pytest|py\.test|unittest|doctest|tox|nox|mypy|pyright|pylint|flake8|ruff(?! format)|ty check"
)
_JAVASCRIPT_CHECKERS = (
    "jest|vitest|mocha|eslint|tsc|vue-tsc|oxlint|stylelint|biome (?:check|lint|ci)|cypress run"
)
_GO_AND_RUST_CHECKERS = (
    r"golangci-lint|staticcheck|gotestsum|go vet|cargo (?:\+\S+ )?(?:clippy|nextest)"
)
_OTHER_CHECKERS = (
    "ctest|rspec|rubocop|phpunit|phpstan|pest|swiftlint|shellcheck|bats|clang-tidy|pre-commit run"
)
_WITH_CHECK_FLAG = r"(?:ruff|black|prettier|cargo fmt|node) (?:\S+ )*--(?:check|test)"
_TOOLCHAIN = (
    "go|cargo|deno|swift|dotnet|mix|dart|flutter|zig|bazel|meson|stack|cabal|playwright|rails"
    r"|manage\.py|terraform"
)
_TASK_RUNNER = (
    "npm|pnpm|yarn|bun|make|just|task|rake|mvnw?|gradlew?|sbt|turbo|nx|composer|xcodebuild"
)
_TASK = r"(?:\S*[:_-])?(?:tests?|lint|check|typecheck|verify|validate|ci|e2e|spec)(?:[:._-]\S*)?"
_CHECK_SCRIPT = r"(?:run[_-]?)?(?:tests|lint|verify|check)(?:\.\w+)?|(?:run[_-]?)?(?:test|ci)\.\w+"
_TEST_FILE = r"(?:node |tsx )?(?:test_\S+|\S+[._]test)\.\w+"
_VERIFY_COMMANDS = (
    _PYTHON_CHECKERS,
    _JAVASCRIPT_CHECKERS,
    _GO_AND_RUST_CHECKERS,
    _OTHER_CHECKERS,
    _WITH_CHECK_FLAG,
    rf"(?:{_TOOLCHAIN}) (?:\+\S+ |build )?(?:test|check|lint|analyze|validate)",
    rf"(?:{_TASK_RUNNER}) (?!install |add |i |remove )(?:\S+ )*?(?:{_TASK}|jest|vitest|eslint|tsc)",
    _CHECK_SCRIPT,
    _TEST_FILE,
)
_FLAGS_THAT_CHECK_NOTHING = frozenset({"--version", "--help", "--collect-only", "--init"})

_PROSE_OR_DATA_FILE = (
    r".*\.(?:md|mdx|markdown|rst|adoc|txt|log|out|csv|tsv|jsonl|ndjson|png|jpe?g|gif|svg|pdf)"
)
_PROJECT_METADATA_FILE = (
    r"(?:.*/)?(?:\.git\w+|\.\w+ignore|license|notice|readme|changelog|authors|codeowners)"
)
_NOT_CODE = (_PROSE_OR_DATA_FILE, _PROJECT_METADATA_FILE)
# A shell writes all sorts of files, so there only these are taken for code.
_SOURCE_EXTENSION = (
    "pyi?|[cm]?[jt]sx?|go|rs|c|cc|cpp|h|hpp|cs|java|kt|scala|swift|rb|php|sh|lua|exs?|hs|ml|zig"
    "|dart|vue|svelte"
)
_SOURCE_FILE = re.compile(rf"(?!/tmp/[^/]*$).*\.(?:{_SOURCE_EXTENSION})")
_PATCHED = re.compile(r"(?:\*\*\* (?:Add|Update|Delete) File: |^\+\+\+ b/)([^\n\\]+)", re.MULTILINE)
_PATH_KEY = re.compile(r"\w*(?:paths?|files?|file_?name)", re.IGNORECASE)
_FAILURE_IN_OUTPUT = re.compile(
    r"\b[1-9]\d* (?:failed|failing|errors?)\b|^(?:--- )?FAIL|^error\b|: error\b|command not found",
    re.MULTILINE,
)
_IN_PLACE_FLAG = re.compile(r"-\w*i|--in-")
_SHELL_TOOL = re.compile("bash|shell|command|exec|terminal", re.IGNORECASE)
_MAX_COMMAND_WORDS = 40


class Roles:
    """Tells which spans edit code and which check it, by built-in patterns and the user's.

    Args:
        settings: The user's own edit tools, check steps and commands, and paths that are not code.
        resolve: Loads content that is stored by reference.
    """

    def __init__(self, settings: SymptomSettings, resolve: Resolve) -> None:
        self._settings = settings
        self._resolve = resolve
        self._parse = lru_cache(maxsize=1024)(commands)

    def is_edit_tool(self, span: Span) -> bool:
        """Return whether the span's name is that of a tool that edits files."""
        name = normalize_name(span.name)
        return name in _EDIT_VERBS or bool(self._edit_tool.fullmatch(name))

    def edited_files(self, span: Span, *, after_last_check: bool = False) -> list[str]:
        """Return the code files that a span set out to change, with "" for an unknown file.

        With `after_last_check`, a command line counts only from its own last check on.
        """
        if span.kind not in ("tool", "command", "step"):
            return []
        if self.is_edit_tool(span):
            paths = (
                [] if script_of(span) == "view" else self._edited_paths(span) or _unnamed_edit(span)
            )
        else:
            parsed = self._commands(span)
            if after_last_check:
                parsed = list(
                    takewhile(lambda command: not self._is_check_command(command), reversed(parsed))
                )
            paths = [path for command in parsed for path in self._written_paths(command, span)]
        return [path for path in paths if not self._not_code.fullmatch(path)]

    def is_check(self, span: Span) -> bool:
        """Return whether a span is a test, lint or verify step, whatever its outcome."""
        return span.kind not in ("model", "wait") and bool(
            self._has_check_name(span) or self._check_commands(span)
        )

    def passed(self, span: Span) -> bool:
        """Return whether a step succeeded and, if it is a check, found nothing wrong."""
        data = span.data
        if span.status != "ok" or span.findings or data.get("skipped"):
            return False
        if data.get("passed") is False or data.get("exit_code"):
            return False
        checks = self._check_commands(span)
        if not checks or any(command.sets_exit_code for command in checks):
            return True
        # As in `pytest | tail`: the exit code is another program's, so only the output can tell.
        return not _FAILURE_IN_OUTPUT.search(text_of(self._resolve(data.get("output", ""))))

    def is_hidden_command(self, span: Span) -> bool:
        """Return whether the span ran a command that was not stored, which may have been a test."""
        unknown = NOT_STORED in (span.data.get("command"), span.data.get("input"))
        return unknown and (span.kind == "command" or bool(_SHELL_TOOL.search(span.name)))

    def _commands(self, span: Span) -> list[Command]:
        script = script_of(span)
        if type(script) is str:
            return self._parse(script)
        if not script and span.name == "exec":
            return code_mode(text_of(self._resolve(arguments(span).get("input", ""))))
        return commands(self._resolve(script)) if script else []

    def _has_check_name(self, span: Span) -> bool:
        named = self._verify_step.fullmatch(normalize_name(span.name))
        return bool(named or (not script_of(span) and self._verify_command.match(span.name)))

    def _check_commands(self, span: Span) -> list[Command]:
        return list(filter(self._is_check_command, self._commands(span)))

    def _is_check_command(self, command: Command) -> bool:
        line = " ".join(command.words[:_MAX_COMMAND_WORDS])
        return bool(self._verify_command.match(line)) and _FLAGS_THAT_CHECK_NOTHING.isdisjoint(
            command.words
        )

    def _edited_paths(self, span: Span) -> list[str]:
        """Return the paths in an edit tool's arguments, or in the patch that it applied."""
        fields = arguments(span)
        path_values = (value for key, value in fields.items() if _PATH_KEY.fullmatch(key))
        value: object = next(filter(None, path_values), [])
        paths = [text_of(path) for path in (value if type(value) is list else [value])]
        if paths and "patch" not in span.name:
            return paths
        patch = text_of(self._resolve(span.data.get("input", fields)))
        return list(dict.fromkeys(_PATCHED.findall(patch))) or paths

    def _written_paths(self, command: Command, span: Span) -> list[str]:
        """Return the source files that a shell command writes."""
        program, *rest = command.words
        if program == "apply_patch":
            return self._edited_paths(span) or [""]
        in_place = program in ("sed", "perl") and any(map(_IN_PLACE_FLAG.match, rest))
        paths = command.writes + rest if in_place or program == "tee" else command.writes
        return [path for path in paths if _SOURCE_FILE.fullmatch(path)]

    @cached_property
    def _edit_tool(self) -> re.Pattern[str]:
        return _any_of(_EDIT_TOOLS, map(translate, map(normalize_name, self._settings.edit_tools)))

    @cached_property
    def _verify_step(self) -> re.Pattern[str]:
        return _any_of(
            _VERIFY_STEPS, map(translate, map(normalize_name, self._settings.verify_steps))
        )

    @cached_property
    def _verify_command(self) -> re.Pattern[str]:
        lines = (
            command.words
            for text in self._settings.verify_commands
            for command in commands(text)[-1:]
        )
        custom = (re.escape(" ".join(words)).replace(r"\*", r"\S*") for words in lines)
        return re.compile(rf"(?:{'|'.join((*_VERIFY_COMMANDS, *custom))})(?: |$)")

    @cached_property
    def _not_code(self) -> re.Pattern[str]:
        return _any_of(
            _NOT_CODE, (f"(?:.*/)?{translate(glob)}" for glob in self._settings.not_code)
        )


def _unnamed_edit(span: Span) -> list[str]:
    """Return [""] if an edit that names no file should count as an edit of code, or else [].

    It does not count if the tool was only given text to write, or if it is a plain step with a
    generic name.
    """
    name = normalize_name(span.name)
    only_writes = "write" in name and type(span.data.get("input")) is dict
    return [] if only_writes or (name in _EDIT_VERBS and span.kind != "tool") else [""]


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return a name as lower-case words, without the prefix that an MCP server's tools have."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_:.-]+", " ", name.rpartition("__")[2])
    return spaced.strip().lower()


def _any_of(built_in: Iterable[str], custom: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join((*built_in, *custom)), re.IGNORECASE)
