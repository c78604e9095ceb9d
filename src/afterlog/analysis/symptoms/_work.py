"""The order of a run's edits and checks, for the symptoms that ask whether its work was checked.

The rules lean one way: where a step may have checked the code, it is taken to have done so.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

from afterlog.analysis.captions import first_words
from afterlog.analysis.evidence import error_text, join_names, quote, quote_span
from afterlog.analysis.inline_scripts import files_written_by, imports_own_code
from afterlog.analysis.roles import SOURCE_FILE
from afterlog.analysis.shell import arguments
from afterlog.analysis.symptoms._base import Context
from afterlog.analysis.verification.exit_codes import exit_code_and_output
from afterlog.analysis.verification.outcome import says_nothing_ran
from afterlog.analysis.verification.summaries import last_summaries
from afterlog.model.rows import Span
from afterlog.model.units import plural
from afterlog.model.values import one_line, text_of

_TEMPORARY_FOLDER = r"(?:/private)?(?:/tmp|/var/tmp|/var/folders)/|.*/AppData/Local/Temp/"
_SCRATCH = re.compile(
    r"/tmp/[^/]*$|\$\{?(?:TMP|TEMP|SCRATCH)|(?:.*/)?(?:\.?scratch(?:pad)?|\.tmp)/"
    r"|(?:~|/Users/[^/]+|/home/[^/]+|/root)/\.(?:claude|codex|gemini|cache)/(?!worktrees)"
)
_COMMENT_OR_BLANK = re.compile(r"\s*(?:$|//|#(?![\[!]|include|define|if)|/\*|\*(?: |/|$))")
_DOCSTRING = re.compile(r'(?:\A|(?<=:\n))[ \t]*""".*?"""', re.DOTALL)
_OLD_AND_NEW = [
    ("old_string", "new_string"),
    ("old_str", "new_str"),
    ("oldString", "newString"),
    ("oldText", "newText"),
]

_CHORE = "install|add|i |ci|remove|fmt|format|clean|gen|dev|docs|deploy|release|publish|version"
# Each of these may check code in a way that the trace does not show as a check.
_RUNS_CODE = re.compile(
    rf"(?!gh |git )\w+ run\b(?! (?:{_CHORE}))|go install"
    r"|(?:(?:node|bun|tsx|ts-node|ruby|php)(?: \S+)*? )?\S+\.(?:py|[cm]?[jt]s|rb|php|sh)(?: |$)"
    rf"|(?:npm|pnpm|yarn|bun|mise|make|just|task) (?!(?:run )?(?:{_CHORE}))"
    r"|curl .*(?:localhost|127\.0\.0\.1)|docker(?:[ -]compose)?(?: \S+)*? (?:build|up)"
    r"|agent-browser|playwright|powershell|pwsh"
)
FORMATTER = re.compile(r"\b(?:fmt|gofmt|format|prettier|black|isort)\b(?!=)")
# These look at files, move them or publish them. Any other program may run a check.
_RUNS_NO_CODE = re.compile(
    r"(?:git|gh|[ef]?grep|rg|cat|sed|perl|awk|jq|ls|find|tree|echo|printf|cd|pwd|rm|mv|cp|mkdir|touch"
    r"|chmod|head|tail|tee|wc|nl|sort|uniq|cut|diff|which|test|true|sleep|export|set|source"
    r"|date|ps|for|done|fi|apply_patch|\w+ (?:install|add))(?: |$)"
)
_RUNNING_TOOL = re.compile("bash|shell|exec|run|terminal|python|test|build", re.IGNORECASE)
_READS_CI = re.compile(r"gh (?:pr checks|run (?:watch|view))|glab ci")
_CHECKING_TOOL = re.compile("browser|playwright|chrome|preview|diagnostics|lsp", re.IGNORECASE)
_DELEGATING_TOOLS = frozenset({"Agent", "Task", "task", "spawn_agent", "wait_agent"})
_READING_TOOLS = frozenset({"Read", "Grep", "Glob", "read_file", "view", "read"})
_TASK_LOG = re.compile(r"\.(?:output|log)\b")
_READ_ONLY_AGENTS = ("Explore", "Plan")
_LEADING_FOLDERS = re.compile(r"^/\S*/")
_DISCARDS = re.compile(r"(?:git )?rm |git (?:checkout|restore) ")


class Edit(NamedTuple):
    """A step that changed the project's code. A path is "" if it is not known."""

    span: Span
    paths: list[str]


class Work:
    """A run's steps in order of time. Get it with `context.cached(Work)`.

    Attributes:
        steps: The spans that may have edited or checked something.
        is_over: Whether the run has ended, or was left for good.
    """

    def __init__(self, context: Context) -> None:
        trace = context.trace
        self._trace, self._roles = trace, context.roles
        self._folder = trace.root.label("cwd")
        steps = (span for span in trace.spans if span.kind not in ("model", "wait"))
        self.steps = sorted(steps, key=attrgetter("start_us", "end_us"))
        checks = (span for span in self.steps if span.check_kinds)
        self._has_hooks = any(map(self._roles.only_runs_hooks, checks))
        was_interrupted = trace.run.status == "cancelled" and trace.root.origin is not None
        self.is_over = (
            trace.run.status in ("ok", "error") or was_interrupted or context.is_abandoned
        )

    def replies(self) -> Iterator[tuple[Span, str]]:
        """Yield what the agent told the person, latest first. A sub-agent speaks to its caller."""
        trace = self._trace
        calls = [span for span in trace.spans if span.kind == "model" and span.data.get("output")]
        for call in sorted(calls, key=lambda span: -span.start_us):
            is_nested = any(span.kind == "tool" for span in trace.ancestors(call))
            is_unsent = call.name == "compaction" or call.data.get("discarded")
            if not (is_nested or is_unsent or call.duplicate):
                yield call, first_words(self._roles.resolve(call.data["output"]))

    def steps_before(self, instant_us: int) -> Iterator[Span]:
        """Yield the steps that had begun by this time, latest first."""
        count = bisect_right(self.steps, instant_us, key=attrgetter("start_us"))
        return (self.steps[index] for index in reversed(range(count)))

    def edits_since(self, is_checked: Callable[[Span], bool], until_us: int) -> list[Edit]:
        """Return the edits that came after the last step that `is_checked` accepts, latest first.

        Edits of comments, of files outside the project and of files that were then deleted or
        restored are left out.
        """
        edits = []
        discarded: set[str] = set()
        for span in self.steps_before(until_us):
            checked = is_checked(span)
            # A command line that ends in failed tests has still made the edits before them.
            took_effect = span.status == "ok" or (span.check_kinds and span.status == "error")
            # One that writes a script and goes on to run it has tried its own edits.
            tried = checked and not span.check_kinds and len(self._roles.script(span)) > 1
            if took_effect and not (span.duplicate or tried):
                discarded.update(self.discarded_names(span))
                paths = self._roles.edited_files(span, after_last_check=checked)
                paths = [path for path in paths if file_name(path) not in discarded]
                paths = [path for path in paths if self._is_project_code(path, span)]
                if paths and not self._changes_only_comments(span):
                    edits.append(Edit(span, paths))
            if checked:
                break
        return edits

    def formats_code(self, span: Span) -> bool:
        """Return whether a step ran a formatter, which mends what a check of the format found."""
        return not span.check_kinds and any(map(FORMATTER.search, self._lines(span)))

    def quote_check(self, check: Span) -> str:
        """Return a step's check commands in backticks, with no `cd` or pipe around them."""
        lines = [" ".join(command.words) for command, kind in self._roles.script(check) if kind]
        if self._roles.only_runs_hooks(check):
            return "a git hook"
        return quote("; ".join(lines)) if lines else quote_span(check)

    def describe_failure(self, check: Span) -> str:
        """Return a phrase that names a failed check, with the line of its output that tells."""
        if check.check_line:
            line = _LEADING_FOLDERS.sub("", check.check_line)
            return f"{self.quote_check(check)} printed `{one_line(line, 120)}`"
        return f"{self.quote_check(check)} failed" + (
            f" ({error_text(check)})" if check.error else ""
        )

    def may_hide_checks(self, span: Span) -> bool:
        """Return whether a step may have run any check, or read its result, out of sight."""
        if span.status == "cancelled":
            return False
        if span.check_kinds:  # a hook may also run checks that print nothing when they pass
            return span.check != "failed" and self._roles.only_runs_hooks(span)
        if span.name in _DELEGATING_TOOLS:
            if arguments(span).get("subagent_type") in _READ_ONLY_AGENTS:
                return False
            return not any(inner.kind == "tool" for inner in [*self._trace.subtree(span)][1:])
        lines = self._lines(span)
        if self._roles.is_hidden_command(span) or any(map(_READS_CI.match, lines)):
            return True
        if self._has_hooks and self._roles.only_runs_hooks(span):
            return span.status == "ok"
        reads_source = span.name in _READING_TOOLS and not _TASK_LOG.search(str(arguments(span)))
        if reads_source or self._roles.is_edit_tool(span) or span.data.get("continues"):
            return False
        return bool(last_summaries(exit_code_and_output(span, self._roles.resolve)[1]))

    def has_unseen_helper(self, until_us: int) -> bool:
        """Return whether a sub-agent whose steps are missing was started in the background."""
        agents = (span for span in self.steps_before(until_us) if span.kind == "agent")
        calls = (self._trace.parent(span) for span in agents if span.data.get("background"))
        return any(self.may_hide_checks(call) for call in calls if call)

    def runs_unknown_program(self, span: Span) -> bool:
        """Return whether a step ran anything but known checks and plain work on files."""
        if span.status == "cancelled" or self._roles.is_edit_tool(span):
            return False
        if not (script := self._roles.script(span)):
            is_other_tool = span.kind == "tool" and not span.check_kinds
            return is_other_tool and bool(_RUNNING_TOOL.search(span.name))
        others = (command for command, check in script if not (check or files_written_by(command)))
        lines = (" ".join(command.words[:3]) for command in others)
        return not all(_RUNS_NO_CODE.match(line) or FORMATTER.search(line) for line in lines)

    def never_ran(self, check: Span) -> bool:
        """Return whether a check was cancelled, or its program or its tests were not found."""
        if check.check or check.status == "cancelled":
            return not check.check
        return says_nothing_ran(exit_code_and_output(check, self._roles.resolve)[1])

    def runs_code(self, span: Span) -> bool:
        """Return whether a coding agent tried its code out without a check, such as by running it.

        A program that records itself is held to the checks that its settings name.
        """
        if span.status == "cancelled" or span.check_kinds or not self._trace.root.origin:
            return False
        if any(imports_own_code(command) for command, _ in self._roles.script(span)):
            return True
        is_checking_tool = span.kind == "tool" and _CHECKING_TOOL.search(span.name)
        return bool(is_checking_tool or any(map(_RUNS_CODE.match, self._lines(span))))

    def _lines(self, span: Span) -> list[str]:
        return [" ".join(command.words[:20]) for command, _ in self._roles.script(span)]

    def discarded_names(self, span: Span) -> Iterator[str]:
        """Yield the names of the files that a step deleted, or restored from git."""
        for command, _ in self._roles.script(span):
            if _DISCARDS.match(" ".join(command.words[:3])):
                yield from filter(None, map(file_name, command.words[1:]))

    def _is_project_code(self, path: str, span: Span) -> bool:
        path = path.replace("\\", "/")
        if not path.startswith(("/", "~", "$")) and (folder := self._folder_of(span)):
            path = f"{folder}/{path}"
        if self._folder and path.startswith(f"{self._folder}/"):
            path = path.removeprefix(f"{self._folder}/")
        elif self._folder and re.match(_TEMPORARY_FOLDER, path):
            return False
        if _SCRATCH.match(path):
            return False
        # A coding agent edits all sorts of files that no test or linter reads.
        return not (path and self._trace.root.origin) or bool(SOURCE_FILE.fullmatch(path))

    def _folder_of(self, span: Span) -> str | None:
        """Return the folder that a command line first changes to."""
        commands = (command.words for command, _ in self._roles.script(span))
        return next((words[1] for words in commands if words[0] == "cd" and words[1:]), None)

    def _changes_only_comments(self, span: Span) -> bool:
        if not self._roles.is_edit_tool(span):
            return False
        fields = self._roles.resolve(arguments(span))
        if keys := next((pair for pair in _OLD_AND_NEW if fields.keys() >= set(pair)), None):
            old, new = (text_of(fields[key]).splitlines() for key in keys)
        else:
            patch = text_of(fields.get("input", "")).splitlines()
            old, new = ([line[1:] for line in patch if line[:1] == sign] for sign in "-+")
        return bool(old or new) and _code_lines(old) == _code_lines(new)


def covers(check: Span, kind: str) -> bool:
    """Return whether a check may have included one of this kind. Most checks also compile."""
    kinds = check.check_kinds
    if kind == "types" and "build" in kinds:
        return True
    return kind in ("check", "build", *kinds) or "check" in kinds


def describe_edits(edits: list[Edit]) -> str:
    """Return a phrase such as "2 edits to `a.py` and `b.py`", for edits that are latest first."""
    names = [quote(file_name(path)) for edit in reversed(edits) for path in edit.paths if path]
    return plural(len(edits), "edit") + (f" to {join_names(names)}" if names else "")


def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def _code_lines(lines: list[str]) -> list[str]:
    code = _DOCSTRING.sub("", "\n".join(lines)).splitlines()
    return [line for line in code if not _COMMENT_OR_BLANK.match(line)]
