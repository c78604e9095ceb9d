"""Which commands are checks, and of what kind. Launchers such as `uv run` are already removed."""

import re
from functools import cache
from typing import Literal, NamedTuple

CheckKind = Literal["test", "lint", "types", "build", "check"]
"""`check` is a task or script, such as `make ci`, that may do any of the others."""


class Program(NamedTuple):
    """What a command checks.

    Attributes:
        kind: The kind of check.
        names_failure: Whether a failure always prints a line that `summaries` knows. If so, an
            output with no such line is a pass.
    """

    kind: CheckKind
    names_failure: bool = False


_ARGUMENTS = r"(?:\S+ )*?"
_CARGO = r"cargo (?:\+\S+ )?"
_GO = r"go (?:-C \S+ )?"

# The first row that matches the start of a command decides.
_PROGRAMS = (
    # Python
    (r"pytest|py\.test|unittest|doctest|behave|(?:manage\.py|django-admin) test", Program("test")),
    ("tox|nox", Program("check")),
    ("mypy|(?:based)?pyright|(?:ty|pyrefly) check", Program("types")),
    ("ruff(?! format| rule| clean)|flake8|pyflakes|pycodestyle", Program("lint", True)),
    (r"pylint|bandit|manage\.py check", Program("lint")),
    ("py_compile|compileall", Program("build", True)),
    ("sphinx-build|mkdocs build", Program("build")),
    # JavaScript
    (f"jest|vitest|mocha|ava|cypress run|(?:node|tsx) {_ARGUMENTS}--test", Program("test")),
    ("(?:playwright|deno|ng|react-scripts) test", Program("test")),
    ("tsc|tsgo|vue-tsc|svelte-check|(?:deno|astro) check", Program("types", True)),
    ("eslint|oxlint|stylelint|(?:next|deno|ng|expo) lint", Program("lint", True)),
    ("(?:biome|ultracite) (?:check|lint|ci)", Program("lint", True)),
    ("(?:vite|next|nuxt|astro|ng|bun|tauri) build|webpack|tsup|node --check", Program("build")),
    # Go
    (f"{_GO}test|gotestsum|ginkgo", Program("test")),
    (f"{_GO}vet|golangci-lint run|staticcheck", Program("lint", True)),
    (f"{_GO}build", Program("build", True)),
    # Rust
    (f"{_CARGO}(?:test(?:-\\w+)?|nextest run|t)", Program("test")),
    (f"{_CARGO}clippy", Program("lint", True)),
    (f"{_CARGO}check", Program("types", True)),
    (f"{_CARGO}build", Program("build", True)),
    # Ruby, PHP, C, shell
    ("rspec|cucumber|phpunit|pest|(?:php )?artisan test|ctest|bats", Program("test")),
    ("phpstan|psalm|srb tc", Program("types")),
    ("rubocop|standardrb|phpcs|clang-tidy|cppcheck|swiftlint|ktlint|mix credo", Program("lint")),
    ("textlint|markdownlint(?:-cli2?)?", Program("lint")),
    ("shellcheck|actionlint|yamllint|hadolint|tflint|php -l|ruby -c", Program("lint")),
    ("cmake --build|ninja|swiftc|javac|kotlinc|rustc|gcc|g\\+\\+|clang", Program("build", True)),
    # Toolchains with the usual subcommands
    (f"xcodebuild {_ARGUMENTS}test|zig build test", Program("test")),
    ("(?:swift|dotnet|mix|dart|flutter|zig|bazel|meson|stack|cabal|rails) test", Program("test")),
    ("(?:dart|flutter) analyze|(?:terraform|tofu) validate|helm lint", Program("lint")),
    ("(?:swift|dotnet|flutter|zig|bazel|stack|cabal) build|mix compile", Program("build")),
    (f"xcodebuild {_ARGUMENTS}build", Program("build")),
    # Formatters that only report
    (f"(?:ruff|black|isort|prettier|{_CARGO}fmt|mix format) {_ARGUMENTS}--check", Program("lint")),
    ("(?:pre-commit|prek|lefthook) run", Program("check")),
    (r"\S+/test", Program("test")),
    # A file of tests that is run as a script
    (
        r"(?:(?:node|tsx|bun|ruby) (?:\S*/)?)?(?:test_\S+|\S+[._](?:test|spec))\.\w+",
        Program("test"),
    ),
)

# Each of these prints a line of its own when a task fails.
_LOUD_TASK_RUNNERS = "pnpm|yarn|bun|g?make|just|task|mise|rake|mvnw?|gradlew?|sbt|turbo|nx|composer"
_QUIET_TASK_RUNNERS = "npm|deno task|poe|invoke|mage|moon|lerna|rush|cargo (?:make|xtask)"
_TASK_RUNNER = f"(?:(?P<loud>{_LOUD_TASK_RUNNERS})|{_QUIET_TASK_RUNNERS}) "
_NOT_A_TASK = re.compile(
    "install|i|add|remove|rm|uninstall|update|view|info|why|ls|list|tasks|help|use|pm|init"
    "|which|where|trust|show|outdated|create|link|config"
)
_OPTIONS_WITH_VALUE = re.compile("-C|-f|-F|-w|-pl|-x|-p|--filter|--cwd|--dir|--prefix|--workspace")
# A script's whole name must say so: `check-disk.sh` and `test` check no code.
_SCRIPT_WORD = "(?:run|all|unit|integration|smoke|e2e|tests?|lint|typecheck|verify|checks?|ci)"
_SCRIPT = (
    rf"(?:(?:node|tsx) (?:\S*/)?)?(?!test(?: |$))(?P<name>(?:{_SCRIPT_WORD}[_-]?){{1,4}})"
    r"(?:\.\w+)?(?: |$)"
)

# A task or a script is known by a word of its name, as in `test:unit` or `run-lint.sh`.
_TASK_WORDS: tuple[tuple[str, CheckKind], ...] = (
    ("type ?checks?|check types|types check|tsc|mypy|pyright", "types"),
    ("tests?|specs?|e2e|jest|vitest|pytest", "test"),
    ("lint|eslint|clippy|vet|(?:format|fmt) check|check (?:format|fmt)", "lint"),
    ("checks?|verify|validate|ci|pre ?commit", "check"),
    ("build|compile|assemble", "build"),
)
_OTHER_TASK_WORDS = (
    "watch|dev|serve|start|clean|setup|seed|generate|gen|install|deploy|create|add|up|down|list"
)
_CHECKS_NOTHING = re.compile(
    "--version|--help|-h|--collect-only|--co|--init|-?-list|--listTests|--showConfig|--dry-run"
)
_MAX_WORDS = 40


def identify(words: list[str]) -> Program | None:
    """Return what a command checks, or None if it is not a check."""
    if any(map(_CHECKS_NOTHING.fullmatch, words)):
        return None
    line = " ".join(words[:_MAX_WORDS])
    if match := _any_program().match(line):
        return _PROGRAMS[(match.lastindex or 0) - 1][1]
    if re.fullmatch(r"g?make(?: -j ?\d*| all)*", line):
        return Program("build", True)
    if re.match(r"(?:npm|pnpm|bun) ci\b", line):  # it installs packages
        return None
    if runner := re.match(_TASK_RUNNER, line):
        return _identify_tasks(words[1:_MAX_WORDS], is_loud=bool(runner["loud"]))
    script = re.match(_SCRIPT, line)
    kind = script and kind_of_name(script["name"])
    return Program(kind) if kind else None


def _identify_tasks(words: list[str], *, is_loud: bool) -> Program | None:
    """Return what the tasks among a runner's arguments check."""
    kinds: set[CheckKind] = set()
    for index, word in enumerate(words):
        if word == "--" or _NOT_A_TASK.fullmatch(word):
            break
        is_option_value = index and _OPTIONS_WITH_VALUE.fullmatch(words[index - 1])
        if is_option_value or re.search(r"^-|[=/ ]|\.\w+$", word):
            continue
        if not kinds and (match := _any_program().match(" ".join(words[index:]))):
            return _PROGRAMS[(match.lastindex or 0) - 1][1]  # as in `pnpm vitest run`
        if kind := kind_of_name(word):
            kinds.add(kind)
    if not kinds:
        return None
    kind = kinds.pop() if len(kinds) == 1 else "check"
    return Program(kind, is_loud or kind in ("lint", "types", "build"))


def kind_of_name(name: str) -> CheckKind | None:
    """Return what a task, script or step of this name checks, or None."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_:.-]+", " ", name).lower()
    if re.search(rf"\b(?:{_OTHER_TASK_WORDS})\b", words):
        return None
    kinds = (kind for pattern, kind in _TASK_WORDS if re.search(rf"\b(?:{pattern})\b", words))
    return next(kinds, None)


@cache
def _any_program() -> re.Pattern[str]:
    """Return one pattern, with a group for each row of the table."""
    rows = "|".join(f"({pattern})" for pattern, _ in _PROGRAMS)
    return re.compile(f"(?:{rows})(?: |$)")
