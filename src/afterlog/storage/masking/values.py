"""Whether a value could be a secret, judged by the value alone."""

import re
from enum import IntEnum
from functools import cache


class Looks(IntEnum):
    """How much a value looks like a secret. The less its name says, the more it must."""

    WORDS = 1
    """Only words or only digits, as a weak password is: `OnlyLetters`, `created_at`, `1234`."""
    MIXED = 2
    """Letters with digits or signs, but readable: `hunter22`, `gpt-5-mini`."""
    RANDOM = 3
    """Made by a machine: hex, base64, a UUID."""


SECRET_WORD = r"(?i:pass|pwd|pw$|secret|token|key|auth|cred|cookie|jwt)"
NOT_TEXT = (
    r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f\xc0\xc1\xf5-\xff]"
    r"|(?<![\x80-\xff])[\x80-\xbf]|[\xc2-\xf4][^\x80-\xbf]"
)
"""A control character, or bytes that are not UTF-8. Any rule can match by chance in a picture."""
_LEAD = r"(?:[\w:/. -]*[_:/. -]|\\*|[a-z]+)"
"""Plain text before the variable part of a template."""

# fmt: off
NEVER_SECRET = (
    # A pattern for the whole of a value, and examples. These are left alone under any name.
    (r"\\*\$+(?:[A-Z_]{2,}\d?(?:_[A-Z\d]+)*(?:[/:.@ -][\w$/:.@ -]*)?|[A-Z\d]|env:\w+)",
        "$DB_PASSWORD", "$HOME/.token", "$1", "$env:TOKEN"),
    (rf"\\*\$(?=\w*(?:{SECRET_WORD}|_))[a-z]+(?:[_A-Z][a-z]+)*(?:(?:\.|->|\[).*)?",
        "$password", "$dbPass"),
    (rf"{_LEAD}[$#]\{{[{{ #!]*[\w.-]*(?:[}}:(\[ #%/].*)?", "${DB_PASSWORD}", "#{password}"),
    (rf"{_LEAD}\$\([<\w./-]*(?:[\s)].*)?", "$(cat secret.txt)"),
    (rf"{_LEAD}(?:\{{\{{-?(?:[\s.$].*|\w+(?:[\s.|(]|\}}\}}).*)?|<%=.*)", "{{ vault.password }}"),
    (r"(?:[A-Za-z]*[_:./ -])*(?:\{[\w.\[\]'\"()!:]*\}|%[sqvdrw]|%\(\w+\)s)+(?:[_:./ ,\\-].*)?",
        "{password}", "%s", "token-%d"),
    (r"%\w+%|(?:[\w-]+[_-])?<[\w\s:./|()-]+>?|\[[A-Za-z\s_:-]+\]?|__[A-Z_]+__|[:@][a-z_]+",
        "%PASSWORD%", "<your key>", "[password]", ":password"),
    (r".*\[masked: .*|[\w-]*\W*(?i:redacted|hidden|masked|filtered|removed|omitted|sensitive)\W*",
        "[masked: secret]", "REDACTED", "(sensitive)"),
    (r"[\W_]+|[\w.-]{0,20}(?:\*{3}|\.\.\.|\xe2\x80\xa6|(?i:x{4})).*|(?i:[\w-]+[_-])?(?i:x{3})",
        "***", "sk-ant-...", "ghp_xxxxxxxx"),
    (r"(?i:(?:[\w -]*[_ -])?your[a-z_ -]*|(?:insert|enter|replace|paste|put|add)[_ -][a-z_ -]+)",
        "your-api-key", "REPLACE_ME"),
    (r"(?i:[a-z_ -]+[_ -]here|(?:[a-z]+[_ -])*not[_ -](?:set|needed|required|used|found))",
        "key-goes-here", "not set"),
    # The name of a variable or a header, and the stand-in for a token that no provider would issue
    (rf"(?=.*{SECRET_WORD})[A-Z]+\d?(?:_[A-Z]+\d?)+", "DB_PASSWORD"),
    (r"(?i:(?!.*(?:pass|secret))(?:[a-z]+[_. :-]){0,4}[a-z]{0,12}(?:token|key|jwt|tok)s?"
        r"(?:[_-][a-z]+){0,3}(?:[_-]?\d{1,3})?)", "x-api-key", "test-token-1"),
    # Where a secret is kept
    (r"(?:[a-z][a-z+]*://|arn:|urn:|vault:|secretsmanager:|env[:(]|file:|ENC[\[(]|projects/).*",
        "https://example.com/token", "op://vault/db/password"),
    (r"[a-z_]+(?::\w+)?(?:\|[a-z_]+(?::[\w,]+)?)+", "required|string|min:8"),
    (r"[\^~<>=v]*\d+\.\d+\.[\dx][\w.+-]*", "^4.24.5", "1.3.6.1.5"),
    (r"""(?xi: (?: true | false | yes | no | on | off | none | null | nil | undefined | unset
        | empty | str | string | text | bytes | bool | boolean | int | integer | number | object
        | any | unknown | required | optional | missing | unchanged | present | set | enabled
        | disabled | default | ok | passed | failed | skipped | error | valid | invalid | expired
        | n/a | todo | tbd | value | include | omit | same-origin | inherit | write | read
        | await | lambda | yield | user | username | credentials? | (?:[a-z]+[_-])?placeholder
        | hashed
        | (?:new|current|my)?[_-]?(?:pass|passwd|passwor[dt]|passphrase|pwd)s? ) [?!.:]? )""",
        "null", "string", "required", "passed", "password"),
)
# fmt: on

_DEFAULT_PASSWORDS = ("postgres", "localhost", "development", "rabbitmq", "clickhouse", "changeme")
_FOLDER = r"(?:~|\.{0,2}|[A-Z]:)[/\\][\w ./\\@-]*"
_FILE = r"[\w./-]+\.(?:pem|key|crt|txt|json|ya?ml|toml|env|[jt]sx?|py|go|rs|md)(?::[\d:-]+)?"
_UUID = r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
_WORD = (
    r"(?i:(?=.*[aeiouy])(?!.*(?:[^aeiouy]{5}|[jq][^aeiou]|[^aeiouy]z)).{3,}"
    r"|by|id|in|is|of|on|to|db|ui|https?|jwt|ssh|ssl|tls|url|sql|xml|html)"
)
TECHNICAL = (
    r"(?<![A-Za-z])(?i:(?:sha|base|utf|oauth|argon|u?int|float|md|aes|[rhe]s|x|ed"
    r"|pbkdf|ipv|v|s|k|i|e)-?\d{1,5}"
    r"(?:id|s|n|e)?)(?![a-z\d])"
)
"""A term that has digits in it, such as `sha256`."""
_UNPRONOUNCEABLE = r"(?i)[b-df-hj-np-tv-xz]{7}|(?=.*[jqxz])[b-df-hj-np-tv-xz]{5}"
_DIGITS_THROUGHOUT = r"(?:\d+[A-Za-z]{1,4}){2}\d|^(?=[a-z\d]{20,}$)[a-z]*(?:\d+[a-z]+){2}"
_BASE64 = r"(?=.*[a-z])(?=.*[A-Z])[\w+/-]+=*"
_UNUSUAL = r"\d|\w[!#$%^&*+~]+\w|^[a-z]{16,}$|^[a-z]+-[A-Z][a-z]"
_READABLE = (
    r"\W?[\d.,:/TZ +-]+[a-zA-Z%]{0,3}"  # a number, a date, an amount
    r"|[\w.+-]+@[\w.-]+\.[a-z]{2,6}"  # an address
    r"|#?[0-9a-f]{6,7}"  # a colour, a short commit id
    r"|[a-z]+-\d{1,2}|\d+-[a-z]+"  # round-2, 64-bit
    r"|.* .*|[^!#$%^&~@]*(?:\||/.*[/*.]|[a-z]/[a-z]{3})[^!#$%^&~@]*"  # several words, a path
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.DOTALL)


def could_be_secret(value: str, needs: Looks) -> bool:
    """Whether a value looks at least this much like a secret, and is no placeholder or path.

    The value is UTF-8 that was decoded as Latin-1, so that each character is one byte.
    """
    value = value[:200]
    looks = looks_of(value)
    if looks < needs or is_placeholder(value) or _compiled(NOT_TEXT).search(value):
        return False
    is_path = _compiled(_FOLDER).fullmatch(value) and looks is not Looks.RANDOM
    return not (is_path or _compiled(_FILE).fullmatch(value))


def is_placeholder(value: str) -> bool:
    return not value or any(_compiled(row[0]).fullmatch(value) for row in NEVER_SECRET)


def looks_of(value: str) -> Looks:
    if len(value) < 7 or (len(value) < 12 and value.isalpha() and value[1:].islower()):
        return Looks.WORDS
    if _compiled(_UUID).match(value):
        return Looks.RANDOM
    parts = _compiled(r"[A-Za-z0-9]{8,}").findall(value)
    scrambled = sum(len(part) for part in parts if is_scrambled(part))
    if len(value) >= 20 and _compiled(_BASE64).fullmatch(value) and is_scrambled(value):
        scrambled = len(value)
    if scrambled:
        return Looks.RANDOM if scrambled >= max(12, len(value) // 2) else Looks.MIXED
    plain = _compiled(TECHNICAL).sub("", value)
    if len(plain) < 7 or _compiled(_READABLE).fullmatch(plain):
        return Looks.WORDS
    return Looks.MIXED if _compiled(_UNUSUAL).search(plain) else Looks.WORDS


def is_scrambled(text: str) -> bool:
    """Whether little of the text is words, as `camelCase`, `snake_case` and `name123` are."""
    pieces = _compiled(_PIECE).findall(text)
    if len(pieces) < 3:
        return len(text) >= 10 and _compiled(_UNPRONOUNCEABLE).search(text) is not None
    if _compiled(_DIGITS_THROUGHOUT).search(text):
        return True
    letters = [piece for piece in pieces if piece.isalpha()]
    in_words = sum(len(piece) for piece in letters if _compiled(_WORD).fullmatch(piece))
    short_pieces = sum(map(len, pieces)) < 3.6 * len(pieces)
    return len(letters) > 1 and in_words < (0.7 if short_pieces else 0.4) * sum(map(len, letters))


def is_distinctive(value: str) -> bool:
    """Whether a secret can be masked wherever it appears, without blotting out ordinary text.

    `postgres` and `local-proxy` are passwords in one line, and ordinary words in the next.
    """
    if looks_of(value) > Looks.WORDS:
        return True
    short = _compiled(r"[A-Z]?[a-z]{0,10}|[A-Z]{0,10}|[a-z]+[\W_][a-z]+(?:-\d)?").fullmatch(value)
    generic = _compiled(r"(?i)(?:^|[\W_])(?:test|secret|password|token|key)s?(?:[\W_]|$)")
    return len(value) >= 8 and not short and not generic.search(value)


def is_long_enough(value: str) -> bool:
    """Whether the value of a variable or an option can be masked wherever it appears."""
    shortest = 8 if value.isalpha() or value.isdigit() else 6
    return len(value) >= shortest and value.lower() not in _DEFAULT_PASSWORDS
