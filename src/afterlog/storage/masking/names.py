"""Which names of fields, variables, options and headers hold a secret."""

from functools import lru_cache
from typing import NamedTuple

from afterlog.storage.masking.rule import regex
from afterlog.storage.masking.values import Looks


class Name(NamedTuple):
    """A name that holds one of `words`, right after the pattern `lead`.

    Names are compared in snake case. `needs` is how much a value must look like a secret.
    """

    needs: Looks
    words: str
    lead: str
    masks: tuple[str, ...]
    keeps: tuple[str, ...]


_WORD_START = r"(?:^|_)"
_ACCOUNTS = (
    "db|database|user|root|admin|login|auth|smtp|mail|email|ftp|ssh|sudo|become|proxy|ldap|mysql|pg"
    "|postgres|redis|mongo|mq|mqtt|bind|wifi|default|master|require|store|keystore|truststore|key|new|old|my|app"
)
_KINDS_OF_KEY = (
    "api|access|secret|private|priv|account|auth|app|application|client|consumer|license|master"
    "|signing|encryption|service|subscription|role|shared|admin|activation|authentication|jwt|hmac|aes|openai|anthropic"
)
_KINDS_OF_TOKEN = "access|auth|api|refresh|bearer|bot|session|security|private|secret|oauth|id|app"

# fmt: off
NAMES = (
    Name(Looks.WORDS, "password|passwd|passphrase|passcode|passwort|pswd|secret", lead="",
        masks=("password", "PGPASSWORD", "clientSecret", "user[password]", "DB_PASSWORD_PROD"),
        keeps=("password_hash", "secretName", "PASSWORD_FILE", "has_password", "secretary")),
    Name(Looks.WORDS, "pass|pwd|pw", lead=rf"{_WORD_START}(?:{_ACCOUNTS})_?",
        masks=("db.pass", "smtpPwd", "requirepass", "ROOT_PW"), keeps=("bypass", "OLDPWD")),
    Name(Looks.WORDS, "pwd|psk|senha", lead=_WORD_START,
        masks=("Pwd", "wpa-psk"), keeps=("getpwd",)),
    Name(Looks.WORDS, "key", lead=rf"(?:{_KINDS_OF_KEY})_?",
        masks=("api_key", "X-Api-Key", "apikey", "SECRET_KEY_BASE"),
        keeps=("API_KEY_ID", "api_key_env")),
    Name(Looks.WORDS, "token", lead=rf"(?:{_KINDS_OF_TOKEN})_?",
        masks=("accessToken", "_authToken"), keeps=("access_token_url", "refresh_token_ttl")),
    Name(Looks.WORDS, "auth", lead="master", masks=("masterauth",), keeps=("masterauthor",)),
    Name(Looks.MIXED, "token|auth|authorization|credential|credentials|creds|secrets|passwords"
        "|cookie|cookies|pass|pw|jwt|salt|bearer", lead=_WORD_START,
        masks=("token", "Authorization", "pass", "csrf_token"),
        keeps=("max_tokens", "author", "next_page_token", "eos_token", "auth_type")),
    Name(Looks.RANDOM, "key|keys", lead="_", masks=("STRIPE_KEY", "deployKey"),
        keeps=("key", "monkey", "SORT_KEY", "cacheKey", "public_key")),
)
# fmt: on

_HARMLESS_BEFORE = (
    # A switch, or an action
    r"^(?:has|is|use|uses|needs|requires?|with|no|skip|show|hide|enable|disable|allow|forgot|existing"
    r"|invalid|update)_$",
    # A place in a list of results, a model's token, a currency
    r"(?:page|next|continuation|pagination|cursor|sync|progress|cancel|cancellation|design|eos|bos"
    r"|pad|unk|sep|cls|mask|stop|start|end|first|last|per|max|min|num|input|output|public_key)_token$",
    # A key that finds something, or that is public
    r"(?:sort|primary|foreign|partition|range|hash|cache|idempotency|dedupe?|lookup|index|row|map"
    r"|object|s3|storage|file|query|routing|project|issue|unique|public|pub|publishable|host)_keys?$",
    r"(?:^|_)oldpwd$",
)
_HARMLESS_AFTER = (
    r"(?:^|_)(?:file|path|dir|url|uri|endpoint|host|port|address|domain|ids?|arn|ref|names?|env|var|header"
    r"|type|kind|mode|method|provider|format|algorithm|scope|source|version|region|prefix|user"
    r"|username|email|hash|hashed|digest|fingerprint|count|limit|len|length|size|min|max|usage"
    r"|ttl|timeout|expiry|expires|at|policy|pattern|regex|field|label|hint|placeholder|error"
    r"|message|required|enabled|status|stdin|sock|command|cmd|helper|encoder|hashers?|validators?|authentication"
    r"|models?|[cm]?[jt]sx?|py|go|rs|rb|php|java|kt|cs|vue|md|json|ya?ml|toml|txt|sh|sql|html)$"
)
"""What follows the secret word in a name that only describes the secret, or is a file's."""
_SAME_SECRET = (
    r"(?:_?(?:\d+|prod|production|dev|development|staging|stage|test|qa|local|live|old|new|confirm"
    r"|confirmation|value|string|str|plain|raw|base|b64|base64|hex|data|ro|rw|default|main))*"
)
"""What follows the secret word in a name that still holds the secret itself."""

KEYWORDS = tuple(dict.fromkeys(word for name in NAMES for word in name.words.split("|")))
"""Every secret name holds one of these, in some case."""


@lru_cache(maxsize=8192)
def needs_of(name: str) -> Looks | None:
    """How much a value must look like a secret to be masked under this name. None if never."""
    # Compiling patterns takes a hook longer than all else, so only the rows that can fit are tried.
    rows = [row for row in NAMES if any(word in name.lower() for word in row.words.split("|"))]
    snake = snake_case(name) if rows else ""
    levels = []
    for row in rows:
        for found in regex(f"{row.lead}(?:{row.words})(?![a-z])").finditer(snake):
            head, tail = snake[: found.end()], snake[found.end() :]
            if _is_harmless(head, tail):
                continue
            levels.append(_level(row.needs, head, tail, name.isupper()))
    if levels and regex(r"/|::|\s.*\s").search(name):  # a path, a test's id or a sentence
        return max(min(levels), Looks.MIXED)
    return min(levels, default=None)


def is_chosen_by_people(name: str) -> bool:
    """Whether the value can be a short word. A token or a key is issued, and never is."""
    return regex(r"(?i)pass|pwd|pw$|secret|psk|senha").search(name) is not None


def _level(needs: Looks, head: str, tail: str, is_variable: bool) -> Looks:
    """Adjust a row's level to the rest of the name. `head` ends in the row's word."""
    if is_variable and regex(r"_(?:token|pass|pw|jwt|salt|credentials?)$").search(head):
        needs = Looks.WORDS  # GITHUB_TOKEN, APP_PASS
    if regex(_SAME_SECRET).fullmatch(tail) or (is_variable and "passw" in head):
        return needs
    # An unknown word follows, so the name may be of something else: `token_budget`.
    is_clear = needs is Looks.WORDS or head.endswith(("secrets", "passwords"))
    return Looks.MIXED if is_clear else Looks.RANDOM


def _is_harmless(head: str, tail: str) -> bool:
    first_word = head.partition("_")[0] + "_"
    return bool(
        regex(_HARMLESS_AFTER).search(tail)
        or regex("|".join(_HARMLESS_BEFORE)).search(head)
        or regex(_HARMLESS_BEFORE[0]).search(first_word)
    )


def snake_case(name: str) -> str:
    """`X-Api-Key`, `xApiKey` and `x[api][key]` are all `x_api_key`."""
    boundary = regex(
        r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[^A-Za-z0-9]+"
    )
    return boundary.sub("_", name[-100:]).lower().strip("_")
