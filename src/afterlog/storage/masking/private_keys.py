"""Private keys in PEM form, whatever stands before each of their lines.

`git diff`, `grep -H`, `cat -n` and loggers put their own text before every line, and `head` or
`tail` cuts off one end. So a key is the chain of base64 lines that follows its first line or leads
up to its last.
"""

from afterlog.storage.masking.rule import Match, match_before, regex
from afterlog.storage.masking.values import is_scrambled

_FENCES = ("PRIVATE KEY-----", "PRIVATE KEY BLOCK-----")
_BODY_STARTS = (
    *("IBADANBgkqhkiG9w0BAQEFAAS", "MIGHAgEAMBMG", "MC4CAQAwBQYDK2V"),  # PKCS #8
    *("IBAAKCA", "IBAAKBgQ", "MHcCAQEE", "b3BlbnNzaC1rZXktdjE"),  # RSA, EC, OpenSSH
)
"""What the base64 of a key holds near its start, which shows a key that has lost its first line."""
_PUTTY = "Private-Lines: "
KEYWORDS = (*_FENCES, *_BODY_STARTS, _PUTTY)

_LONGEST_PREFIX = 400
"""The most text between two lines of a key."""
_LONGEST_KEY = 32 * 1024
_BASE64 = r"[A-Za-z0-9+/]"
_FULL_LINE = (
    rf"(?<!{_BASE64})(?={_BASE64}{{0,62}}[a-z])(?={_BASE64}{{0,62}}[A-Z]){_BASE64}{{40,}}=*"
)
_LINE_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"
_LAST_LINE = rf"(?<!{_BASE64}){_BASE64}+(?:=+|(?=\W{{0,4}}\Z))"
"""A short line: one that ends in padding, or that was cut at the end of the text."""
_LINE_BEFORE_END = rf"({_BASE64}{{8,}})=*\W{{0,4}}{_LINE_BREAK}[^\n]*"
_CUT_AT_START = rf"\A\W?(?:{_BASE64}+=*{_LINE_BREAK})+"
_SHORT_BODY = rf"(?:\s|\\+[nr]){{1,40}}{_BASE64}{{16,}}=*"
_FENCE = r"-----(?:BEGIN|END)[ A-Z0-9]{0,40}-----"


def match(text: str, start: int, end: int) -> Match | None:
    """Return the key that the keyword at `text[start:end]` belongs to, if any of it is there."""
    keyword = text[start:end]
    if keyword in _BODY_STARTS:
        line = match_before(f"{_BASE64}{{0,12}}", text, start)
        start = end = line.start() if line else start
    elif keyword in _FENCES:
        if not (fence := match_before(r"-----(BEGIN|END) [ A-Z0-9]{0,20}", text, start)):
            return None
        start = fence.start()
        if fence[1] == "END":
            first = _start_of_lines(text, start)
            return Match(first, end, "private-key") if first < start else None
    last = _end_of_lines(text, end)
    return Match(start, last, "private-key") if last > end else None


def _end_of_lines(text: str, start: int) -> int:
    """Follow a key's lines from `start`, and return where the last one or the END line ends."""
    short_body = regex(_SHORT_BODY).match(text, start)
    end = short_body.end() if short_body else start
    while line := regex(f"({_FENCE})|{_FULL_LINE}").search(text, end, end + _LONGEST_PREFIX + 80):
        if line[1]:
            return line.end() if end > start and "END" in line[1] else end
        whole = regex(_FULL_LINE).match(text, line.start())
        end = whole.end() if whole else line.end()
    last = regex(_LAST_LINE).search(text, end, end + _LONGEST_PREFIX)
    if last and (last[0].endswith("=") or last.end() + 4 >= len(text)):
        return (
            last.end()
            if end > start or "Proc-Type" in text[start : last.start()] or is_scrambled(last[0])
            else end
        )
    return end


def _start_of_lines(text: str, end: int) -> int:
    """Follow a key's lines back from its END line, and return where the first one starts."""
    earliest = max(0, end - _LONGEST_KEY)
    earliest = max(earliest, text.rfind("KEY-----", earliest, end))
    start = end
    for line in reversed([*regex(_FULL_LINE).finditer(text, earliest, end)]):
        if start - line.end() > _LONGEST_PREFIX:
            break
        start = line.start()
    if (last := match_before(_LINE_BEFORE_END, text, end)) and is_scrambled(last[1]):
        start = min(start, last.start())
    cut = regex(_CUT_AT_START).match(text, 0, _LONGEST_PREFIX)  # `tail -c` starts inside a line
    return 0 if cut and start <= cut.end() and not earliest else start
