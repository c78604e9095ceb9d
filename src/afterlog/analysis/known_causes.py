"""The built-in causes of failure, and what would prevent each.

A message that fits none is grouped by its own words, so a cause is here only if it joins messages
that have one fix, or if there is advice to give. The first that matches is used.
"""

from typing import NamedTuple


class KnownCause(NamedTuple):
    """A cause. A `{}` in its name and advice stands for what the pattern's group matched."""

    name: str
    advice: str | None
    pattern: str = ""


def _cause(name: str, advice: str | None, *patterns: str) -> KnownCause:
    return KnownCause(name, advice, "|".join(patterns))


# A number is a status only after a word that says so: 429 is also a line, a port and a count.
_STATUS = r"(?:\A(?!\d+ \w)|\b(?:http|status|status.code|error.code|(?:api|http).?error)\W{1,3})"
_EXIT = r"\bexit(?:ed)?(?: with)?(?: code| status)?:? "
_NAME = r"([\w@][\w@./+-]{0,60})"

_FILE_TOOLS = (
    _cause(
        "file edited before it was read",
        "Read a file before editing or overwriting it.",
        "has not been read yet|must read (?:the )?file.{0,200} before",
    ),
    _cause(
        "file changed since it was read",
        "Read a file again after a formatter, a generator or git has changed it.",
        "modified since (?:it was last )?read|has been unexpectedly modified",
    ),
    _cause(
        "text to replace not found",
        "Read the lines just before editing them, and copy them exactly, with their indentation.",
        "string to replace not found|failed to find (?:expected lines|context)",
        "could not find the (?:exact text|string to replace)|0 occurrences found",
        r"could not find edits\[\d+\]",
        r"old_?str(?:ing)? not found|could not find old_?string|\Ano match found",
    ),
    _cause(
        "text to replace is not unique",
        "Give an edit enough surrounding lines to match one place only.",
        r"found (?:\d+|multiple) (?:matches|occurrences)|multiple matches found",
        r"expected \d+ occurrences? but found",
    ),
    _cause(
        "file too large to read",
        "Search large files, or read them in parts with an offset and a limit.",
        r"file content \(.{1,20}\) exceeds maximum",
    ),
    _cause(
        "folder read as a file",
        "List a path before reading it.",
        r"\beisdir\b|is a directory|isadirectoryerror",
    ),
)

_LIMITS = (
    _cause(
        "context overflow",
        "Compact or start afresh sooner, and keep large outputs out of the context.",
        "context.(?:length|window|limit)",
        "(?:prompt|input) (?:is )?too long",
        "too many (?:input )?tokens",
        r"exceeds? (?:the )?max\w* (?:allowed |number of )?tokens",
    ),
    _cause(
        "usage limit",
        "Raise the plan's limit or its credit. Trying again does not help until it resets.",
        r"usage.?limit|(?:hit|reached) your (?:\w+ ){0,2}limit",
        "(?:hour|weekly|session) limit reached",
        "out of (?:extra usage|credits)|credit balance|insufficient.quota|your current quota",
    ),
    _cause(
        "rate limit",
        "Retry with back-off, make fewer calls at once, or set a fallback model.",
        "rate.?limit|too many requests|overloaded|quota|throttl|resource.?exhausted",
        rf"{_STATUS}[45]29\b",
    ),
)

_REPLIES = (
    _cause(
        "reply cut off at the token limit",
        "Raise the limit on output tokens, or ask for the work in smaller parts.",
        r"\Athe reply was truncated|exceeded the \d+ output token maximum",
    ),
    _cause(
        "reply refused or filtered",
        None,
        r"\Athe reply was (?:refused|filtered)|content.filtering policy|violate our usage policy",
    ),
)

_SHELL = (
    _cause(
        "zsh expanded a word that starts with =",
        "The shell is zsh: quote words that start with =, as in echo '==='.",
        r"(?:zsh|\(eval\)):\d+: =+\S* not found",
    ),
    _cause(
        "zsh found no match for a glob",
        "The shell is zsh: quote arguments that hold *, ? or [ ].",
        "no matches found: ",
    ),
    _cause(
        "shell syntax error",
        "Put long or quoted text in a file or a here-document, not on the command line.",
        "syntax error near unexpected|unexpected eof while looking|parse error near",
        r"(?:zsh|\(eval\)):\d+: unmatched|bad substitution",
    ),
    _cause(
        "command not found: {}",
        "Install {}, or say what to use in its place.",
        rf"command not found: {_NAME}",
        rf"(?<![^\s'\"]){_NAME}: command not found(?!:)",
        rf"sh: (?:line )?\d+: {_NAME}: not found",
        rf"'{_NAME}' (?:is not recognized as|could not be found in this wsl)",
        rf"\benv: ['‘]?{_NAME}['’]?: no such file",
    ),
    _cause(
        "module not found: {}",
        "Install {}, or say which environment to run in.",
        rf"no module named '?{_NAME}",
        rf"cannot find (?:module|package) ['\"]{_NAME}",
    ),
    _cause(
        "no such task: {}",
        "List the project's tasks in the instructions: it has no {}.",
        r"missing script: \"?([\w:-]+)|script not found \"([\w:-]+)|no task ([\w:-]+) found",
        r"no rule to make target [`']([\w-]+)'",
    ),
    _cause(
        "no such skill or sub-agent: {}",
        "Install {}, or take it out of the instructions that name it.",
        r"unknown skill: ([\w:-]+)|agent type '([\w:-]+)' not found",
    ),
    _cause(
        "wrong working directory",
        "Use absolute paths: the shell is not always in the folder that the agent expects.",
        r"\bcd:.{0,300}(?:no such file|not a directory)|can't cd to|not a git repository",
    ),
    _cause(
        "merge conflict",
        None,
        r"automatic merge failed|conflict \(\w|could not apply \w{7}|unmerged files",
    ),
    _cause(
        "git is locked",
        "Run git commands one at a time, not in parallel.",
        r"unable to create.{0,300}: file exists|another git process",
    ),
    _cause(
        "push rejected",
        "Pull or rebase before pushing.",
        "failed to push some refs|non-fast-forward",
    ),
    _cause(
        "command needs approval",
        "Allow the command in the agent's permissions: nobody was there to approve it.",
        "requires? approval|requested permissions to",
    ),
    _cause(
        "blocked by a hook",
        "Put the hook's rule in the instructions, so that the agent keeps to it the first time.",
        r"\bpretooluse:\S+ (?:hook|denied)|blocked by (?:a )?hook",
    ),
    _cause(
        "blocked by the sandbox",
        "Allow the path or the network in the sandbox, or say to ask for approval first.",
        "operation not permitted|read-only file system|sandbox.{0,20}(?:denied|blocked)",
    ),
    _cause(
        "network unreachable",
        "Start the service, or allow the network, before the agent needs it.",
        "could not resolve host|no such host|name resolution|network is unreachable",
        "failedtoopensocket|unable to connect|certificate.verif",
        r"connection.?refused|error connecting to|\be(?:connrefused|notfound|ai_again)\b",
    ),
)

_GENERAL = (
    _cause(
        "timeout",
        "Say how long slow steps take, so that they get more time or run in the background.",
        r"timed.?out\b|deadline.?exceeded",
        "timeout(?:error|expired|exception)|(?:read|connect|write|pool)timeout",
        r"(?<![\w'\"`-])timeout\b(?![=('\"`])",  # the word, but not an option or a function
        rf"{_STATUS}(?:408|504)\b",
        rf"{_EXIT}124\b",
    ),
    _cause(
        "killed",
        None,
        r"\bkilled\b|\bsig(?:kill|term)\b",
        r"out of memory|\boom(?:killed)?\b|memoryerror",
        rf"{_EXIT}(?:137|143)\b",
    ),
    _cause(
        "authentication",
        "Log in again, or renew the key.",
        "unauthori[sz]ed|unauthenticated|authentication|not logged in",
        "(?:token|login) (?:has )?expired",
        "(?:invalid|incorrect|missing|expired|bad)[ _](?:x-)?(?:api.?key|credentials)",
        rf"{_STATUS}401\b",
    ),
    _cause(
        "denied",
        None,
        r"\bdenied\b|permissiondenied|permissionerror|forbidden|not permitted",
        r"\beacces\b|\beperm\b",
        rf"{_STATUS}403\b",
        rf"{_EXIT}126\b",
    ),
    _cause(
        "file not found",
        "Describe the project's layout, and say to list or search for a path before using it.",
        r"no such file|\benoent\b|filenotfound|pathspec.{0,300} did not match",
        r"(?:file|path|directory) (?:does(?: not|n't) exist|not found)",
    ),
    _cause(
        "unknown option: {}",
        "Say that the installed version has no {}, or upgrade it.",
        r"(?:unknown|unrecogni[sz]ed|invalid|illegal) (?:flag|option):? ['`]?(--?\w[\w-]{0,40})",
    ),
    _cause(
        "bad arguments",
        None,
        r"(?:invalid|unknown|unrecogni[sz]ed|unexpected|illegal|bad|missing)[ _](?:\d+ )?"
        "(?:required |positional |keyword )*(?:argument|option|flag|parameter|choice)",
        "arguments are required|no such option|inputvalidationerror|^usage:|bad.?request",
        rf"{_STATUS}(?:400|422)\b",
    ),
    _cause("not found (HTTP 404)", None, rf"{_STATUS}404\b", '"message": ?"not found"'),
)

KNOWN_CAUSES = (*_FILE_TOOLS, *_REPLIES, *_SHELL, *_LIMITS, *_GENERAL)

COMPILE_ERROR = KnownCause(
    "compile error", "Look up a name and all its callers before changing it, and build after edits."
)
CHECK_CAUSES = {
    "test": KnownCause("failed tests", None),
    "lint": KnownCause("failed lint", "Put the rules that break most often in the instructions."),
    "types": KnownCause("failed type check", "Run the type checker after each few edits."),
    "build": KnownCause("failed build", None),
    "check": KnownCause("failed check", None),
}
"""The cause of a failed check, by its kind."""

_POSITION = r"\.\w+:\d+:(?:\d+:)? "
RULE_IDS = "|".join(
    (
        rf"{_POSITION}.* \(([a-z]\w+)\)$",  # golangci-lint
        rf"{_POSITION}error: .* \[([a-z-]+)\]$",  # mypy
        rf"(?:^|{_POSITION})([A-Z]{{1,4}}\d{{3,4}}) ",  # ruff, flake8
        r"^ +\d+:\d+ +error .*  ([\w@/-]+)$",  # ESLint
        r"\b(TS\d{4,5}|SC\d{4}|E\d{4}(?=\])|clippy::[\w-]+|lint/[a-z]\w+/[a-z]+[A-Z]\w*)\b",
    )
)
"""Matches the id of a rule in a linter's or a compiler's output, in one of its groups."""
