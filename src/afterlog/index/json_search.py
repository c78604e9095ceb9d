"""Searching stored JSON lines without decoding them, which is many times quicker.

To fold a text is to remove the differences that a search ignores: see `model.phrase.fold`.
"""

import binascii
import json
import re
from functools import lru_cache

import msgspec
from msgspec.structs import astuple

from afterlog.model import colours
from afterlog.model.phrase import Phrase, fold

WHITE_SPACE = rb"(?: |\\[nrtf])+"
"""Matches any white space inside a folded JSON string."""

COLOUR_OR_BACKSLASH = rf"(\\\\)|{colours.IN_JSON}"
"""Replacing this pattern with its first group takes the colour codes out of JSON."""

_COLOURS = re.compile(COLOUR_OR_BACKSLASH.encode())
_ASCII = bytes(range(128))
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff][\x80-\xff]*")  # `re` finds this faster than with a +
_ANY_SPACE = re.compile(r"\s")
_OPTIONAL_ESCAPE = re.compile(rb"\\[u/]")
_ESCAPES = re.compile(rb"\\(?:\\|/|u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)")

_BYTES_START = b'{"$afterlog":"bytes"'
_BYTES_VALUE = re.compile(
    re.escape(_BYTES_START) + rb',"sha256":"[0-9a-f]{64}","value":"([\w+/=]*)"'
)
_FORMAT_AND_HASH = rb'"\$afterlog": ?"(\w+)", ?"sha256": ?"([0-9a-f]{64})"'
_NOT_A_DEFINITION = rb'(?!,"value")'
_LIST_PREFIX = rb',"prefix":"(\w{64})"'
_SIZE_AND_PREVIEW = rb',"size":\d+,"preview"'
_REFERENCE = re.compile(b"%s%s(?:%s)?" % (_FORMAT_AND_HASH, _NOT_A_DEFINITION, _LIST_PREFIX))
_HASHES = re.compile(b"%s(?:%s|%s)?" % (_FORMAT_AND_HASH, _LIST_PREFIX, _SIZE_AND_PREVIEW))

_FEW = 6
"""Up to this many strings are quicker to look for one by one than with a regular expression."""

_EMPTY = msgspec.Raw(b'""')


class _SearchedFields(msgspec.Struct, gc=False):
    type: msgspec.Raw
    name: msgspec.Raw = _EMPTY
    error: msgspec.Raw = _EMPTY
    summary: msgspec.Raw = _EMPTY
    data: msgspec.Raw = _EMPTY
    findings: msgspec.Raw = _EMPTY
    artifacts: msgspec.Raw = _EMPTY


_decode_searched_fields = msgspec.json.Decoder(_SearchedFields).decode


def folded(text: bytes) -> bytes:
    """Return the same JSON lines with every string folded, and with no optional escapes.

    Base64 that holds UTF-8 text is replaced by that text. A line that has colour codes is
    repeated on the same line: with them, and then without.
    """
    return _folded_except_ascii_case(text).lower()


def may_need_folding(text: bytes) -> bool:
    """Return False if folding would only put ASCII letters in lower case. This is a quick test."""
    if not text.isascii() or _BYTES_START in text:
        return True
    return b"\\" in text and _OPTIONAL_ESCAPE.search(text) is not None


def folded_if_different(line: bytes) -> bytes:
    """Return a line folded, or nothing if that would only put its ASCII letters in lower case."""
    if not may_need_folding(line):
        return b""
    result = _folded_except_ascii_case(line)
    return b"" if result == line else result.lower()


def encoded_words(phrase: Phrase) -> list[bytes]:
    """Return the phrase's words as they would appear in folded lines."""
    return [_json_encoded(word) for word in phrase.words]


def pattern(phrase: Phrase) -> re.Pattern[bytes]:
    """Return a regular expression that finds the phrase in folded lines."""
    return re.compile(WHITE_SPACE.join(map(re.escape, encoded_words(phrase))))


def searched_fields(record: bytes) -> bytes:
    """Return the values of the fields that a search looks in, or a damaged line as it is."""
    try:
        return b",".join(astuple(_decode_searched_fields(record)))
    except (ValueError, RecursionError):
        return record


def without_hashes(text: bytes) -> bytes:
    """Remove the hashes of content references, in which any few hex digits would match."""
    return _HASHES.sub(b"", text)


def cited(text: bytes) -> list[str]:
    """Return the keys of the content that these lines refer to, or continue as a list."""
    references = _REFERENCE.findall(text)
    return [(b"%s:%s" % (form, prefix or sha)).decode() for form, sha, prefix in references]


def cites_any(text: bytes, keys: set[str]) -> bool:
    """Return whether these lines may cite content with one of the keys."""
    if len(keys) > _FEW:
        return not keys.isdisjoint(cited(text))
    return any(key[-64:].encode() in text for key in keys)


def _folded_except_ascii_case(text: bytes) -> bytes:
    text = _BYTES_VALUE.sub(_decoded_base64, text)
    has_escapes = _OPTIONAL_ESCAPE.search(text)
    if has_escapes and b"\\u001" in text:
        text = b"\n".join(map(_with_and_without_colours, text.split(b"\n")))
    if not text.isascii():
        text = _folded_non_ascii(text)
    if has_escapes:
        text = _ESCAPES.sub(lambda match: _folded_escapes(match[0]), text)
    return text


def _folded_non_ascii(text: bytes) -> bytes:
    characters = set(text.translate(None, _ASCII).decode(errors="ignore"))
    changing = [char for char in map(str.encode, characters) if _folded_utf8(char) != char]
    if len(changing) > _FEW:
        return _NON_ASCII_RUN.sub(lambda match: _folded_utf8(match[0]), text)
    for char in changing:
        text = text.replace(char, _folded_utf8(char))
    return text


@lru_cache(maxsize=16_384)
def _folded_utf8(text: bytes) -> bytes:
    return _json_encoded(fold(text.decode(errors="replace")))


@lru_cache(maxsize=4096)
def _folded_escapes(escapes: bytes) -> bytes:
    return _folded_utf8(json.loads(b'"%s"' % escapes).encode(errors="replace"))


def _json_encoded(text: str) -> bytes:
    """Return text as the inside of a JSON string, with each white space character as a space."""
    return msgspec.json.encode(_ANY_SPACE.sub(" ", text))[1:-1]


def _with_and_without_colours(line: bytes) -> bytes:
    plain = _COLOURS.sub(rb"\1", line) if b"\\u001" in line else line
    return line if plain == line else line.rstrip(b"\r") + plain


def _decoded_base64(match: re.Match[bytes]) -> bytes:
    try:
        return msgspec.json.encode(binascii.a2b_base64(match[1]).decode())
    except ValueError:  # not UTF-8, so it is not searched
        return b""
