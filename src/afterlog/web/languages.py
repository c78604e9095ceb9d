"""The patterns by which `syntax.py` colours each language. The first that matches wins.

To keep the scan linear, a pattern may read far ahead only if it then matches all that it read, or
if it cannot begin again inside that.
"""


def _words(words: str) -> str:
    return rf"(?<![\w.$-])(?:{'|'.join(words.split())})(?![\w$-])"


def _quoted(quote: str) -> str:
    """A string on one line, with backslash escapes."""
    return rf"{quote}(?:[^{quote}\\\n]|\\.)*{quote}?"


def _block(start: str, end: str) -> str:
    """A string or a comment that may have many lines."""
    return rf"{start}[\s\S]*?(?:{end}|\Z)"


_HASH = r"(?<!\S)#.*"
_SLASHES = r"(?<![:\\])//.*|" + _block(r"(?<![\w/*])/\*", r"\*/")
_DOUBLE, _SINGLE = _quoted('"'), _quoted("'")
_QUOTES = rf"{_DOUBLE}|(?<!\w){_SINGLE}"  # not the apostrophe of "it's"
_TRIPLE = _block('"""', '"""') + "|" + _block("'''", "'''")
_BACKTICKS = r"`(?:[^`\\]|\\[\s\S])*`?"
_CHARACTER = r"'\\?.'"
_NUMBER = r"(?<![\w.])\d[\w.]*+"
_CALL = r"\b\w++(?=\()"
_COMMON = "if else for while break continue return true false "
_C_LIKE = _COMMON + "case catch class const default do enum finally import new null static switch "


def _code(comment: str, string: str, keywords: str) -> dict[str, str]:
    patterns = {"comment": comment, "string": string, "number": _NUMBER}
    return patterns | {"keyword": _words(keywords), "name": _CALL}


LANGUAGES: dict[str, dict[str, str]] = {
    "python python3 py pyi bzl": _code(
        "#.*",
        rf"(?:\b[rRbBfF]{{1,2}})?(?:{_TRIPLE}|{_DOUBLE}|{_SINGLE})",
        "and as assert async await break class continue def del elif else except False finally for "
        "from global if import in is lambda None nonlocal not or pass raise return True try while "
        "with yield",
    ),
    "javascript js jsx mjs cjs typescript ts tsx mts cts vue svelte astro": _code(
        _SLASHES,
        f"{_QUOTES}|{_BACKTICKS}",
        _C_LIKE + "as async await delete export extends from function implements in instanceof "
        "interface let of private readonly this throw try type typeof undefined var void yield",
    ),
    "go golang": _code(
        _SLASHES,
        f"{_DOUBLE}|{_CHARACTER}|{_block('`', '`')}",
        _COMMON + "case chan const default defer func go import interface map nil package range "
        "select struct switch type var",
    ),
    "rust rs": _code(
        _SLASHES,
        f"{_DOUBLE}|{_CHARACTER}",
        _COMMON + "as async await const crate dyn enum fn impl in let loop match mod move mut pub "
        "ref self Self static struct super trait type unsafe use where",
    ),
    "c h cpp c++ cc cxx hpp csharp cs java kotlin kt kts scala swift dart php proto zig": _code(
        _SLASHES,
        f"{_TRIPLE}|{_QUOTES}",
        _C_LIKE + "abstract async auto await bool boolean char double extends extern final float "
        "fun func function guard implements int interface let long namespace nil nullptr override "
        "package private protected public sizeof struct super template this throw throws try "
        "typedef unsigned using val var virtual void when",
    ),
    "ruby rb gemfile elixir ex exs": _code(
        _HASH,
        _QUOTES,
        _COMMON + "begin case class def defmodule defp do elsif end ensure fn module nil require "
        "rescue self unless when yield",
    ),
    "shell sh bash zsh console makefile make dockerfile docker": {
        "comment": _HASH,
        "string": _QUOTES,
        "keyword": _words(
            "if then elif else fi for in while until do done case esac function return exit export "
            "local FROM RUN COPY ARG ENV WORKDIR CMD ENTRYPOINT"
        ),
        "name": r"\$\w++|\$\{\w++\}",
    },
    "sql": {
        "comment": "--.*|" + _block(r"/\*", r"\*/"),
        "string": _QUOTES,
        "number": _NUMBER,
        "keyword": "(?i:{})".format(
            _words(
                "select from where join left inner on as and or not null in is group order by "
                "having limit with union case when then else end insert into values update set "
                "delete create alter drop table index primary key references default exists"
            )
        ),
    },
    "css scss less": {
        "comment": _SLASHES,
        "string": _QUOTES,
        "number": rf"#[\da-fA-F]{{3,8}}\b|{_NUMBER}",
        "keyword": r"@[\w-]++",
        "name": r"(?<![\w-])[\w-]++(?=: )",
    },
    "json jsonc jsonl json5 ndjson": {
        "comment": _SLASHES,
        "name": r'"[^"\\\n]{0,200}+"(?=:)',
        "string": _DOUBLE,
        "number": _NUMBER,
        "keyword": _words("true false null"),
    },
    "yaml yml toml ini cfg env properties terraform tf hcl": {
        "comment": _HASH,
        "string": f"{_TRIPLE}|{_QUOTES}",
        "name": r"(?<!\S)[\w.-]++(?=:(?!\S)| ?=)",
        "keyword": rf"^\[.*|{_words('true false null')}",
    },
    "html htm xml svg": {
        "comment": _block("<!--", "-->"),
        "string": rf"(?<==)(?:{_QUOTES})",
        "name": r"</?[a-zA-Z][\w:.-]*+",
    },
    "diff patch": {"comment": "^@@.*", "added": r"^\+.*", "removed": "^-.*"},
}
"""For each group of names and file suffixes, the pattern of each colour."""
