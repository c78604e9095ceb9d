"""Private keys in PEM form, whatever stands before each of their lines.

`git diff`, `grep -H`, `cat -n` and loggers put their own text before every line, and `head` or
`tail` cuts off one end. So a key is the chain of base64 lines that follows its first line or leads
up to its last.
"""

from afterlog.store.masking.rule import Match, match_before, regex

_FENCES = ("PRIVATE KEY-----", "PRIVATE KEY BLOCK-----")
_BODY_STARTS = ("IBADANBgkqhkiG9w0BAQEFAAS", "IBAAKCA", "IBAAKBgQ", "b3BlbnNzaC1rZXktdjE")
"""What the base64 of a key holds near its start: PKCS #8, RSA and OpenSSH."""
_PUTTY = "Private-Lines: "
KEYWORDS = (*_FENCES, *_BODY_STARTS, _PUTTY)

_LONGEST_PREFIX = 400
"""The most text between two lines of a key."""
_LONGEST_KEY = 32 * 1024
_BASE64 = r"[A-Za-z0-9+/]"
_FULL_LINE = (
    rf"(?<!{_BASE64})(?={_BASE64}{{0,62}}[a-z])(?={_BASE64}{{0,62}}[A-Z]){_BASE64}{{40,}}=*"
)
_SHORT_LINE = rf"(?:\\r)?(?:\r?\n|\\n)[^\n]{{0,400}}?(?<!{_BASE64}){_BASE64}+=*(?=\s*$|(?<==))"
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
    last = regex(_SHORT_LINE).match(text, end) if end > start else None
    return last.end() if last else end


def _start_of_lines(text: str, end: int) -> int:
    """Follow a key's lines back from its END line, and return where the first one starts."""
    earliest = max(0, end - _LONGEST_KEY)
    earliest = max(earliest, text.rfind("-----END", earliest, end))
    start = end
    for line in reversed([*regex(_FULL_LINE).finditer(text, earliest, end)]):
        if start - line.end() > _LONGEST_PREFIX:
            break
        start = line.start()
    cut_line = regex(rf"\A{_BASE64}+(?=\s)").match(text)  # `tail -c` starts inside a line
    return 0 if cut_line and start < _LONGEST_PREFIX and start < end else start
