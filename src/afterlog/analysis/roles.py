"""Which steps edit code, and which ones test, lint or verify it."""

import re
from collections.abc import Iterable
from fnmatch import translate
from functools import cached_property, lru_cache
from itertools import takewhile

from afterlog.analysis.evidence import Resolve
from afterlog.analysis.shell import Command, arguments, code_mode, commands, script_of
from afterlog.config.symptoms import SymptomSettings
from afterlog.model.rows import Span
from afterlog.model.values import NOT_STORED, text_of

# Names are matched as their words, so `edit-file`, `edit_file` and `EditFile` are one.
_EDIT_TOOLS = (
    r"(?:edit|write|create|update|patch|modify|delete|save) (?:files?|code)"
    r"|(?:file|code) (?:edit|write|create|delete|change)|(?:multi|notebook) edit"
    r"|apply (?:patch|diff|edits?)|str replace.*|search replace|write to file|replace in file"
)
# A plain step with one of these names may be writing anything, so it must name a file.
_EDIT_VERBS = frozenset({"edit", "write", "replace", "patch"})
_VERIFY_STEPS = (
    r"(?:run )?(?:(?:unit|integration|smoke|e2e|all|the) )?"
    r"(?:tests?|checks?|type ?check|validate|validation|verification|linter)(?: run| suite)?"
    r"|(?:run |effect )?(?:verify|lint)(?: .*)?"
)
_TASK = r"(?:\S*[:_-])?(?:tests?|lint|check|typecheck|verify|validate|ci|e2e|spec)(?:[:._-]\S*)?"
_VERIFY_COMMANDS = (
    r"pytest|py\.test|unittest|doctest|tox|nox|mypy|pyright|pylint|flake8|ruff(?! format)|ty check"
    r"|jest|vitest|mocha|eslint|tsc|vue-tsc|oxlint|stylelint|biome (?:check|lint|ci)|cypress run"
    r"|golangci-lint|staticcheck|gotestsum|go vet|cargo (?:\+\S+ )?(?:clippy|nextest)|ctest"
    r"|rspec|rubocop|phpunit|phpstan|pest|swiftlint|shellcheck|bats|clang-tidy|pre-commit run"
    r"|(?:ruff|black|prettier|cargo fmt|node) (?:\S+ )*--(?:check|test)"
    r"|(?:go|cargo|deno|swift|dotnet|mix|dart|flutter|zig|bazel|meson|stack|cabal|playwright|rails"
    r"|manage\.py|terraform) (?:\+\S+ |build )?(?:test|check|lint|analyze|validate)"
    r"|(?:npm|pnpm|yarn|bun|make|just|task|rake|mvnw?|gradlew?|sbt|turbo|nx|composer|xcodebuild)"
    rf" (?!install |add |i |remove )(?:\S+ )*?(?:{_TASK}|jest|vitest|eslint|tsc)"
    r"|(?:run[_-]?)?(?:tests|lint|verify|check)(?:\.\w+)?|(?:run[_-]?)?(?:test|ci)\.\w+"
    r"|(?:node |tsx )?(?:test_\S+|\S+[._]test)\.\w+"
)
_ONLY_ASKS = frozenset({"--version", "--help", "--collect-only", "--init"})
_NOT_CODE = (
    r".*\.(?:md|mdx|markdown|rst|adoc|txt|log|out|csv|tsv|jsonl|ndjson|png|jpe?g|gif|svg|pdf)"
    r"|(?:.*/)?(?:\.git\w+|\.\w+ignore|license|notice|readme|changelog|authors|codeowners)"
)
# A shell writes all sorts of files, so there only these are taken for code.
_SOURCE = re.compile(
    r"(?!/tmp/[^/]*$).*\.(?:pyi?|[cm]?[jt]sx?|go|rs|c|cc|cpp|h|hpp|cs|java|kt|scala|swift|rb|php"
    r"|sh|lua|exs?|hs|ml|zig|dart|vue|svelte)"
)
_PATCHED = re.compile(r"(?:\*\*\* (?:Add|Update|Delete) File: |^\+\+\+ b/)([^\n\\]+)", re.MULTILINE)
_PATH_KEY = re.compile(r"\w*(?:paths?|files?|file_?name)", re.IGNORECASE)
_FAILURE = re.compile(
    r"\b[1-9]\d* (?:failed|failing|errors?)\b|^(?:--- )?FAIL|^error\b|: error\b|command not found",
    re.MULTILINE,
)
_SHELL_TOOL = re.compile("bash|shell|command|exec|terminal", re.IGNORECASE)
_LONGEST_COMMAND = 40


class Roles:
    """The built-in knowledge of tools and commands, with the user's added."""

    def __init__(self, settings: SymptomSettings, resolve: Resolve) -> None:
        self._settings = settings
        self._resolve = resolve
        self._parse = lru_cache(maxsize=1024)(commands)

    def is_edit_tool(self, span: Span) -> bool:
        name = words_of(span.name)
        return name in _EDIT_VERBS or bool(self._edit_tool.fullmatch(name))

    def edited(self, span: Span, *, unchecked: bool = False) -> list[str]:
        """The code files that a span set out to change; an empty name is an unknown file.

        `unchecked` keeps only what a command line changed after its own last check.
        """
        if span.kind not in ("tool", "command", "step"):
            return []
        if self.is_edit_tool(span):
            paths = [] if script_of(span) == "view" else self._paths(span) or _unnamed(span)
        else:
            ran = self._commands(span)
            if unchecked:
                ran = list(takewhile(lambda one: not self._is_check(one), reversed(ran)))
            paths = [path for one in ran for path in self._written(one, span)]
        return [path for path in paths if not self._not_code.fullmatch(path)]

    def verifies(self, span: Span) -> bool:
        """Whether a span is a test, lint or verify step, whatever came of it."""
        return span.kind not in ("model", "wait") and bool(self._named(span) or self._checks(span))

    def passed(self, span: Span) -> bool:
        """Whether a step that verifies found nothing wrong."""
        data = span.data
        if span.status != "ok" or span.findings or data.get("skipped"):
            return False
        if data.get("passed") is False or data.get("exit_code"):
            return False
        checks = self._checks(span)
        if not checks or any(command.decides for command in checks):
            return True
        # As in `pytest | tail`: the exit code is another program's, so only the output can tell.
        return not _FAILURE.search(text_of(self._resolve(data.get("output", ""))))

    def hidden(self, span: Span) -> bool:
        """With content switched off, a command may have been anything, the tests included."""
        unknown = NOT_STORED in (span.data.get("command"), span.data.get("input"))
        return unknown and (span.kind == "command" or bool(_SHELL_TOOL.search(span.name)))

    def _commands(self, span: Span) -> list[Command]:
        script = script_of(span)
        if type(script) is str:
            return self._parse(script)
        if not script and span.name == "exec":
            return code_mode(text_of(self._resolve(arguments(span).get("input", ""))))
        return commands(self._resolve(script)) if script else []

    def _named(self, span: Span) -> bool:
        named = self._verify_step.fullmatch(words_of(span.name))
        return bool(named or (not script_of(span) and self._verify_command.match(span.name)))

    def _checks(self, span: Span) -> list[Command]:
        return list(filter(self._is_check, self._commands(span)))

    def _is_check(self, command: Command) -> bool:
        line = " ".join(command.words[:_LONGEST_COMMAND])
        return bool(self._verify_command.match(line)) and _ONLY_ASKS.isdisjoint(command.words)

    def _paths(self, span: Span) -> list[str]:
        given = arguments(span)
        value: object = next((v for key, v in given.items() if v and _PATH_KEY.fullmatch(key)), [])
        paths = [text_of(path) for path in (value if type(value) is list else [value])]
        if paths and "patch" not in span.name:
            return paths
        whole = text_of(self._resolve(span.data.get("input", given)))
        return list(dict.fromkeys(_PATCHED.findall(whole))) or paths

    def _written(self, command: Command, span: Span) -> list[str]:
        program, *rest = command.words
        if program == "apply_patch":
            return self._paths(span) or [""]
        in_place = program in ("sed", "perl") and any(re.match(r"-\w*i|--in-", w) for w in rest)
        paths = command.writes + rest if in_place or program == "tee" else command.writes
        return [path for path in paths if _SOURCE.fullmatch(path)]

    @cached_property
    def _edit_tool(self) -> re.Pattern[str]:
        return _either(_EDIT_TOOLS, map(translate, map(words_of, self._settings.edit_tools)))

    @cached_property
    def _verify_step(self) -> re.Pattern[str]:
        return _either(_VERIFY_STEPS, map(translate, map(words_of, self._settings.verify_steps)))

    @cached_property
    def _verify_command(self) -> re.Pattern[str]:
        lines = (
            one.words for text in self._settings.verify_commands for one in commands(text)[-1:]
        )
        own = (re.escape(" ".join(words)).replace(r"\*", r"\S*") for words in lines)
        return re.compile(rf"(?:{'|'.join((_VERIFY_COMMANDS, *own))})(?: |$)")

    @cached_property
    def _not_code(self) -> re.Pattern[str]:
        return _either(_NOT_CODE, (f"(?:.*/)?{translate(g)}" for g in self._settings.not_code))


def _unnamed(span: Span) -> list[str]:
    """An edit that names no file is of code, unless all that it was given is text to write."""
    name = words_of(span.name)
    only_writes = "write" in name and type(span.data.get("input")) is dict
    return [] if only_writes or (name in _EDIT_VERBS and span.kind != "tool") else [""]


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """A name as lower-case words, without the prefix that an MCP server's tools have."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_:.-]+", " ", name.rpartition("__")[2])
    return spaced.strip().lower()


def _either(built_in: str, own: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join((built_in, *own)), re.IGNORECASE)
