"""Finding the value that a text gives to a secret name, in any of the forms of `forms.py`."""

import re
import string
from collections.abc import Callable
from functools import lru_cache

from afterlog.storage.masking.forms import FORMS, QUOTE, Form
from afterlog.storage.masking.names import is_chosen_by_people
from afterlog.storage.masking.rule import Match, match_before, regex
from afterlog.storage.masking.source_code import is_code, is_ordinary_string
from afterlog.storage.masking.values import (
    NOT_TEXT,
    Looks,
    could_be_secret,
    is_placeholder,
    is_scrambled,
)

_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-["
_BASE64_CHARACTERS = string.ascii_letters + string.digits + "+/"
_REST_OF_NAME = r"(?:\w|[.-](?=\w)|\]\[){0,60}"
_KIND_OF_KEY = ("api ", "access ", "secret ", "auth ", "license ", "activation ")
_BASE64_AFTER_COLON = r"""["']?: ["']?(?=\S*[g-z])(?=\S*[G-Z])[\w+/=]{24,}(?![\w.:-])"""
_KEY_IS_GIVEN = rf" ?= ?|:? is | [A-Za-z0-9]{{20}}|:?\n\n|{_BASE64_AFTER_COLON}"
"""`key` alone also names a cache's hash, or an entry of a map, so it needs more to go on."""
_PLAINLY_NO_VALUE = r" (?!(?:is|to|for|of|on|or|as)\b)[a-z]{1,11}[.,]?\s(?!=)|/|\(\)"
"""After a word that is only sometimes a secret's name. This saves trying every form on prose."""

_SCHEMES = r"(?i:bearer|basic|token|digest|apikey|bot|ntlm|negotiate) +"
_SCHEME = f"(?:{_SCHEMES})?"
_QUOTED = (
    rf"""(?:[bfruLNE@]|\$(?='))?(?P<quote>\"\"\"|'''|{QUOTE}){_SCHEME}"""
    r"(?P<value>(?:(?!(?P=quote))(?:\\.|.)|''(?=\w)){1,8000}?(?=(?P=quote)(?!'))|[^\s\"'`]+\Z)"
    r"|\xe2\x80[\x98\x9c](?P<curly>.{1,200}?)\xe2\x80[\x99\x9d]"
)
_BARE = rf"""{_SCHEME}([^\s"'`\\](?:[^\s"'`\\]|\\[^\snrt"'\\]|['"`](?=\w{{3}}))*)"""
_ENOUGH_TO_JUDGE = 200
_END_OF_BARE = r"[&;,][\w.%\[\] -]{1,40}=[^=]|</\w|\]\]>|\}[@:/]\w|%26|%22|[,;.:)\]}]{1,8}\Z"
"""The start of the next pair, a closing tag, or the punctuation at the end of a word."""
_COOKIES = r""": {1,3}["']?([\w.-]{1,100}=(?=.{4})(?:[^\r\n"'\\]|(?<==)"[^\s"]+"){1,8000})"""
_VALUE_THEN_NAME = (
    rf"""(?:\{{\s*|- ){QUOTE}?value{QUOTE}?: ?(?:{QUOTE}([^\n]+?){QUOTE}|(\S+?)),?"""
    rf"\s+(?:[^\n-]*\s)?{QUOTE}?name{QUOTE}?: ?{QUOTE}?"
)
_SQL_VALUE = r"""(?:'(?:[^']|''){0,400}'|"[^"]{0,400}"|[\w.:$?@-]{1,40}(?:\(\))?)"""
_STRING = Form("", Looks.WORDS, None, (), ())


def match(text: str, start: int, end: int, needs_of: Callable[[str], Looks | None]) -> Match | None:
    """Return the value that is given to the name around `text[start:end]`, if it is a secret.

    `needs_of` says how much a value must look like a secret under a name, or None if never.
    """
    start, end = _whole_name(text, start, end)
    name = _in_context(text, start, end)
    if (needs := needs_of(name)) is None:
        return None
    if needs > Looks.WORDS and regex(_PLAINLY_NO_VALUE).match(text, end):
        return None
    if name.lower().endswith("cookie") and (cookies := regex(_COOKIES).match(text, end)):
        first_value = cookies[1].partition("=")[2].partition(";")[0]
        return None if is_placeholder(first_value) else Match(*cookies.span(1), "secret")
    if earlier := _value_before(text, start, needs):
        return earlier
    if inserted := _inserted_at(text, start, end):
        place = _secret_at(text, inserted, _STRING, name, needs)
        return place and Match(*place, "secret", remember=True)
    for match_link, form in _forms_for(name):
        if link := match_link(text, end):
            at = link.end()
            place = _secret_at(text, at, form, name, needs)
            if place and match_before(form.before, text, start):
                place = _in_quoted_assignment(text, start, at) or place
                return Match(place[0], _whole_end(text, at, *place), "secret", remember=True)
    return None


@lru_cache(maxsize=4096)
def _forms_for(name: str) -> list[tuple[Callable[[str, int], re.Match[str] | None], Form]]:
    """The forms that apply to a name, each with the function that matches its link."""
    return [(regex(form.link).match, form) for form in FORMS if regex(form.called).search(name)]


def is_secret_field(name: str, value: bytes, needs: Looks) -> bool:
    """Whether the whole value of a field or a variable with a secret name is to be masked."""
    text = value[:1000].decode("latin-1")
    if name.lower().endswith("cookie") and "=" in text:
        return True
    if regex(NOT_TEXT).search(text[:200]):  # a key's raw bytes
        return True
    credential = regex(_SCHEME).sub("", text, count=1)
    return could_be_secret(credential, needs if credential == text else Looks.WORDS)


def _whole_name(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a keyword such as `pass` to the name that holds it, such as `user[db_pass`."""
    head = text[max(0, start - 60) : start]
    outside = head.rstrip(_NAME_CHARACTERS)
    head = head[len(outside) :]
    if outside.endswith("\\"):  # \n in JSON text
        head = head[1:]
    elif outside.endswith("%"):  # %3F in a URL
        head = head[2:]
    rest = regex(_REST_OF_NAME).match(text, end)
    return start - len(head.lstrip("-[.")), rest.end() if rest else end


def _in_context(text: str, start: int, end: int) -> str:
    """Return the name, made clearer by the text around it if it is also a common word."""
    name = text[start:end]
    word, before = name.lower(), text[max(0, start - 100) : start].lower()
    if before.endswith("[masked: ") or (word == "secret" and "arn:" in before):
        return ""
    last = text[max(0, end - 64) : end]
    last = last[len(last.rstrip(_BASE64_CHARACTERS)) :]
    if len(last) >= 24 and is_scrambled(last):  # by chance, in base64
        return ""
    if word in ("key", "token") and before.endswith(_KIND_OF_KEY):
        return f"{before.split()[-1][-10:]}_{word}"
    if name == "TOKEN" or (word == "token" and before.endswith("-")):  # a variable, an option
        return "API_TOKEN" if name.isupper() else "api_token"
    if word == "key":
        return "some_key" if regex(_KEY_IS_GIVEN).match(text, end) else name
    if word.endswith("authorization") and regex(rf"\W+{_SCHEMES}").match(text, end):
        return "auth_token"
    if name == "PASS" and not text.startswith("=", end):  # a test's result
        return ""
    if word in ("pass", "pw"):  # also a verb, and a test's result
        sign = r"""["']? ?[:=]""" if "user" in before else r"""(?:\[\d*\])? ?:?= ?["']|=[A-Za-z]"""
        return "password" if regex(sign).match(text, end) else name
    return name


def _value_before(text: str, start: int, needs: Looks) -> Match | None:
    """Return the secret of `{"value": ..., "name": ...}`, where the name comes second."""
    if "name" not in text[max(0, start - 12) : start]:
        return None
    pair = match_before(_VALUE_THEN_NAME, text, start)
    if pair and could_be_secret(pair[pair.lastindex or 0], needs):
        return Match(*pair.span(pair.lastindex or 0), "secret", remember=True)
    return None


def _inserted_at(text: str, start: int, end: int) -> int | None:
    """If the name is a column of an SQL `INSERT`, return where that column's value starts."""
    values = regex(r"""(?i)[\w`", ]{0,200}\)\s*values\s*\(\s*""").match(text, end)
    if not values:
        return None
    column = text.count(",", text.rfind("(", max(0, start - 400), start), start)
    earlier = regex(rf"(?:{_SQL_VALUE},\s*){{{min(column, 40)}}}").match(text, values.end())
    return earlier and earlier.end()


def _secret_at(text: str, at: int, form: Form, name: str, needs: Looks) -> tuple[int, int] | None:
    """Read the value that starts at `at`, and return where it is if it could be a secret."""
    if quoted := regex(_QUOTED).match(text, at):
        start, end = quoted.span("value" if quoted["quote"] else "curly")
        value = text[start:end]
        secret = form.quoted and _fits(value, name, max(needs, form.quoted))
        return (start, end) if secret and not is_ordinary_string(value) else None
    if not form.bare or not (bare := _read_bare(text, at, at + _ENOUGH_TO_JUDGE)):
        return None
    start, end, word = bare
    if not _fits(text[start:end], name, max(needs, form.bare)) or is_placeholder(word):
        return None
    if form.in_code and is_code(text, start, end, name):
        return None
    return start, end


def _in_quoted_assignment(text: str, name_start: int, at: int) -> tuple[int, int] | None:
    """In `-e "PASSWORD=two words"`, the value goes on to the quote that opened before the name."""
    opening = match_before(r"""-[^c\W] (["'])""", text, name_start)
    value = opening and regex(rf"[^\n=&;{opening[1]}]+(?={opening[1]})").match(text, at)
    return value.span() if value and text[at - 1] == "=" else None


def _whole_end(text: str, at: int, start: int, end: int) -> int:
    """Of a long value with no quotes, only the start was read to judge it. Return its real end."""
    if end > at + _ENOUGH_TO_JUDGE - 10 and (whole := _read_bare(text, at, len(text))):
        return whole[1] if whole[0] == start else end
    return end


def _read_bare(text: str, at: int, limit: int) -> tuple[int, int, str] | None:
    """Return where a value with no quotes starts and ends, and the whole word that it begins."""
    if not (bare := regex(_BARE).match(text, at, limit)):
        return None
    cut = regex(_END_OF_BARE).search(text, *bare.span(1))
    return bare.start(1), cut.start() if cut else bare.end(), bare[1]


def _fits(value: str, name: str, needs: Looks) -> bool:
    """Whether a value is long enough for this name, and could be a secret."""
    if len(value) < 8:
        shortest = 4 if is_chosen_by_people(name) else 8 if value.isalpha() else 6
        if len(value) < shortest:
            return False
    return could_be_secret(value, needs) and not _repeats(name, value)


def _repeats(name: str, value: str) -> bool:
    """`credentials=credentials` and `GRANT_REFRESH_TOKEN = "refresh_token"` hold only names."""
    name, value = (regex(r"[\W_]").sub("", words).lower() for words in (name, value))
    return name.endswith(value.removeprefix("my") or "-")
