"""Classifies spans: which ones edit code, and which ones test, lint or verify it."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from afterlog.analysis.inline_scripts import files_written_by
from afterlog.analysis.shell import Command, arguments, code_mode, commands, script_of
from afterlog.analysis.verification.exit_codes import exit_code_and_output
from afterlog.analysis.verification.outcome import Check, Script, judge, judge_hooks
from afterlog.analysis.verification.programs import Program, identify, kind_of_name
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
    "|dart|vue|svelte|astro|kts|mm?|bash|ps1|erl|clj|jl|[rR]|sol|tf|ipynb"
)
SOURCE_FILE = re.compile(rf"(?!/tmp/[^/]*$).*\.(?:{_SOURCE_EXTENSION})")
_PATCHED = re.compile(r"(?:\*\*\* (?:Add|Update|Delete) File: |^\+\+\+ b/)([^\n\\]+)", re.MULTILINE)
_PATH_KEY = re.compile(r"\w*(?:paths?|files?|file_?name)", re.IGNORECASE)
_IN_PLACE_FLAG = re.compile(r"-\w*i|--in-")
_SHELL_TOOL = re.compile("bash|shell|command|exec|terminal", re.IGNORECASE)
_RUNS_HOOKS = (["git", "commit"], ["git", "push"])
_MAX_COMMAND_WORDS = 40


class Roles:
    """Tells which spans edit code and which check it, by built-in patterns and the user's.

    Args:
        settings: The user's own edit tools, check steps and commands, and paths that are not code.
        resolve: Loads content that is stored by reference.
    """

    def __init__(self, settings: SymptomSettings, resolve: Resolve) -> None:
        self._settings = settings
        self.resolve = resolve

    def is_edit_tool(self, span: Span) -> bool:
        """Return whether the span is a call of a tool that edits files."""
        if span.role == "edit":
            return True
        name = normalize_name(span.name)
        return name in _EDIT_VERBS or bool(self._edit_tool.fullmatch(name))

    def edited_files(self, span: Span, *, after_last_check: bool = False) -> list[str]:
        """Return those of `edited_paths` that are code."""
        paths = self.edited_paths(span, after_last_check=after_last_check)
        return [path for path in paths if not self._not_code.fullmatch(path)]

    def edited_paths(self, span: Span, *, after_last_check: bool = False) -> list[str]:
        """Return the files that a span set out to change, with "" for an unknown file.

        With `after_last_check`, a command line counts only from its own last check on.
        """
        if span.kind not in ("tool", "command", "step"):
            return []
        if self.is_edit_tool(span):
            paths = (
                [] if script_of(span) == "view" else self._edited_paths(span) or _unnamed_edit(span)
            )
        else:
            script = self.script(span)
            if after_last_check:
                script = list(takewhile(lambda pair: not pair[1], reversed(script)))
            paths = [path for command, _ in script for path in self._written_paths(command, span)]
        return paths

    def check(self, span: Span) -> Check | None:
        """Return how a step's tests, linters, type checks or builds ended. None if it ran none."""
        if span.kind in ("model", "wait") or was_denied(span):
            return None
        commands_run = self.script(span)
        script = self._checking_script(span, commands_run)
        if not script:
            if not (commands_run and self.only_runs_hooks(span)):
                return None
            return judge_hooks(*exit_code_and_output(span, self.resolve))
        data = span.data
        check = judge(script, *exit_code_and_output(span, self.resolve))
        if span.findings or data.get("passed") is False:
            return check._replace(result="failed")
        return check._replace(result="unknown") if data.get("skipped") else check

    def is_check(self, span: Span) -> bool:
        """Return whether a span is a test, lint or verify step, whatever its outcome.

        A build alone is not one.
        """
        script = self._checking_script(span, self.script(span))
        kinds = {program.kind for _, program in script if program}
        return bool(kinds.union(span.check_kinds) - {"build"})

    def passed(self, span: Span) -> bool:
        """Return whether a step succeeded and, if it is a check, found nothing wrong."""
        data = span.data
        if span.check_kinds:
            return span.check == "passed" and span.status == "ok"
        if span.status != "ok" or span.findings or data.get("skipped"):
            return False
        return not (data.get("passed") is False or data.get("exit_code"))

    def mark_checks(self, spans: Sequence[Span]) -> None:
        """Fill in `check` and the fields beside it on each span that ran a check.

        The spans are in tree order. A check fails with the last check inside it, and one that went
        on in the background ends as that task did.
        """
        last_inside: dict[str | None, Span] = {}
        for span in reversed(spans):
            inner = last_inside.get(span.id)
            is_background = inner is not None and not inner.check_kinds
            ended = (
                replace(span, status=inner.status, data=_request(span))
                if inner and is_background
                else span
            )
            if check := self.check(ended):
                if inner and inner.check == "failed":
                    check = check._replace(result="failed", line=inner.check_line)
                span.check = None if check.result == "unknown" else check.result
                span.check_kinds, span.check_line = tuple(sorted(check.kinds)), check.line
                if span.check == "failed":
                    span.failed_kinds = tuple(sorted(check.failed_kinds or check.kinds))
            if span.check_kinds or span.data.get("background"):
                last_inside.setdefault(span.parent, span)

    def only_runs_hooks(self, span: Span) -> bool:
        """Return whether a step names no check, but commits or pushes, whose hooks may run some."""
        script = self.script(span)
        runs_hooks = any(command.words[:2] in _RUNS_HOOKS for command, _ in script)
        return runs_hooks and not any(program for _, program in script)

    def is_hidden_command(self, span: Span) -> bool:
        """Return whether the span ran a command that was not stored, which may have been a test."""
        unknown = NOT_STORED in (span.data.get("command"), span.data.get("input"))
        return unknown and (span.kind == "command" or bool(_SHELL_TOOL.search(span.name)))

    def script(self, span: Span) -> Script:
        """Return the shell commands that a span ran, each with what it checks."""
        custom = self._settings.verify_commands
        if script := script_of(span):
            script = script if type(script) is str else self.resolve(script)
            is_text = type(script) is str
            return _parse(script, custom) if is_text else _identify_all(commands(script), custom)
        if span.name == "exec":
            parsed = code_mode(text_of(self.resolve(arguments(span).get("input", ""))))
            return _identify_all(parsed, custom)
        return []

    def _checking_script(self, span: Span, script: Script) -> Script:
        """Return a span's `script` if it has a check. A step can also be a check by its name."""
        if span.kind in ("model", "wait"):
            return []
        if script and any(program for _, program in script):
            return script
        if self._verify_step.fullmatch(name := normalize_name(span.name)):
            return [(Command([name], [], True), Program(kind_of_name(name) or "check"))]
        if script or span.kind == "agent" or span.label("agent"):
            return []
        named = _parse(span.name, self._settings.verify_commands)[:1]
        return named if named and named[0][1] else []

    def _edited_paths(self, span: Span) -> list[str]:
        """Return the paths in an edit tool's arguments, or in the patch that it applied."""
        fields = arguments(span)
        path_values = (value for key, value in fields.items() if _PATH_KEY.fullmatch(key))
        value: object = next(filter(None, path_values), [])
        paths = [text_of(path) for path in (value if type(value) is list else [value])]
        if paths and "patch" not in span.name:
            return paths
        patch = text_of(self.resolve(span.data.get("input", fields)))
        return list(dict.fromkeys(_PATCHED.findall(patch))) or paths

    def _written_paths(self, command: Command, span: Span) -> list[str]:
        """Return the source files that a shell command writes."""
        program, *rest = command.words
        if program == "apply_patch":
            return self._edited_paths(span) or [""]
        in_place = program in ("sed", "perl") and any(map(_IN_PLACE_FLAG.match, rest))
        paths = command.writes + rest if in_place or program == "tee" else command.writes
        return list(filter(SOURCE_FILE.fullmatch, paths + files_written_by(command)))

    @cached_property
    def _edit_tool(self) -> re.Pattern[str]:
        return _any_of(_EDIT_TOOLS, map(translate, map(normalize_name, self._settings.edit_tools)))

    @cached_property
    def _verify_step(self) -> re.Pattern[str]:
        return _any_of(
            _VERIFY_STEPS, map(translate, map(normalize_name, self._settings.verify_steps))
        )

    @cached_property
    def _not_code(self) -> re.Pattern[str]:
        return _any_of(
            _NOT_CODE, (f"(?:.*/)?{translate(glob)}" for glob in self._settings.not_code)
        )


def was_denied(span: Span) -> bool:
    """Return whether a person, a permission rule or a hook kept a call from running."""
    return span.status == "cancelled" and (span.error or "").startswith("denied")


def _identify_all(parsed: list[Command], custom: tuple[str, ...]) -> Script:
    """Pair each command with what it checks. `custom` has the user's own check commands."""
    script = []
    for command in parsed:
        program = identify(command.words)
        if custom and (not program or program.kind == "build"):
            line = " ".join(command.words[:_MAX_COMMAND_WORDS])
            program = Program("check") if _custom_commands(custom).match(line) else program
        script.append((command, program))
    return script


@lru_cache(maxsize=1024)
def _parse(script: str, custom: tuple[str, ...]) -> Script:
    return _identify_all(commands(script), custom)


@lru_cache(maxsize=8)
def _custom_commands(custom: tuple[str, ...]) -> re.Pattern[str]:
    lines = (command.words for text in custom for command in commands(text)[-1:])
    patterns = (re.escape(" ".join(words)).replace(r"\*", r"\S*") for words in lines)
    return re.compile(rf"(?:{'|'.join(patterns)})(?: |$)")


def _request(span: Span) -> dict[str, Any]:
    """Return a background command's data. What it printed is not in the trace."""
    return span.data | {"output": NOT_STORED}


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
