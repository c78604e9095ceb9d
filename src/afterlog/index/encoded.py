"""Looking into stored lines without decoding their JSON, which is many times quicker."""

import binascii
import json
import re
from functools import lru_cache

import msgspec
from msgspec.structs import astuple

from afterlog.model import colours
from afterlog.model.phrase import Phrase, fold

_NOT_ASCII = re.compile(rb"[\x80-\xff][\x80-\xff]*")
_ASCII = bytes(range(128))
_FEW = 6
_MAY_ESCAPE = re.compile(rb"\\[u/]")
_ESCAPES = re.compile(rb"\\(?:\\|/|u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)")
COLOUR_OR_BACKSLASH = rf"(\\\\)|{colours.IN_JSON}"
"""Replacing this with its group takes the colour codes out of JSON."""
_COLOURS = re.compile(COLOUR_OR_BACKSLASH.encode())
_BINARY = re.compile(rb'\{"\$afterlog":"bytes","sha256":"[0-9a-f]{64}","value":"([\w+/=]*)"')
_REFERENCE = re.compile(
    rb'"\$afterlog": ?"(\w+)", ?"sha256": ?"([0-9a-f]{64})"(?!,"value")(?:,"prefix":"(\w{64})")?'
)
_HASHES = re.compile(
    rb'"\$afterlog":"\w+","sha256":"\w{64}"(?:,"prefix":"\w{64}"|,"size":\d+,"preview")?'
)
_OTHER_SPACE = re.compile(r"\s")
_NOTHING = msgspec.Raw(b'""')


class _Searched(msgspec.Struct, gc=False):
    type: msgspec.Raw
    name: msgspec.Raw = _NOTHING
    error: msgspec.Raw = _NOTHING
    summary: msgspec.Raw = _NOTHING
    data: msgspec.Raw = _NOTHING
    findings: msgspec.Raw = _NOTHING
    artifacts: msgspec.Raw = _NOTHING


_decode_searched = msgspec.json.Decoder(_Searched).decode
_encode_lines = msgspec.json.Encoder().encode_lines


def oddities(text: bytes) -> str:
    """What folding changes here, beside the case of ASCII letters. Finding it is half the work.

    It lists the characters, with a backslash for escapes and a dollar sign for bytes.
    """
    text, binary = _BINARY.subn(_binary, text)
    unusual = "" if text.isascii() else text.translate(None, _ASCII).decode(errors="ignore")
    escapes = b"\\" in text and _MAY_ESCAPE.search(text)
    changing = "".join(char for char in set(unusual) if _changes(char, None))
    return changing + "\\" * bool(escapes) + "$" * bool(binary)


def folded(text: bytes, odd: str | None = None, wanted: str | None = None) -> bytes:
    """The same lines, with every string in them folded, and spelled in one way.

    `odd` is their `oddities`. Given the `wanted` characters, one that folds to none of them may
    be left as it is. A line with colour codes is there twice: with them, and then without.
    """
    odd = oddities(text) if odd is None else odd
    if "$" in odd:
        text = _BINARY.sub(_binary, text)
    if "\\" in odd and b"\\u001" in text:
        text = b"\n".join(map(_also_without_colours, text.split(b"\n")))
    changing = [char.encode() for char in odd if _changes(char, wanted)]
    if len(changing) > _FEW:
        text = _NOT_ASCII.sub(lambda run: _folded_run(run[0]), text)
    else:
        for char in changing:
            # Several times as fast as `replace`, on so short a needle.
            text = _folded_run(char).join(re.split(re.escape(char), text))
    if "\\" in odd:
        text = _ESCAPES.sub(lambda run: _folded_escapes(run[0]), text)
    return text.lower()


def spelled(phrase: Phrase) -> list[bytes]:
    """The phrase's words as they would be in folded lines."""
    return [spelled_text(word) for word in phrase.words]


def spelled_text(text: str) -> bytes:
    return msgspec.json.encode(_OTHER_SPACE.sub(" ", text))[1:-1]


@lru_cache(maxsize=4096)
def disguised(odd: str, wanted: str) -> frozenset[str]:
    """The `wanted` characters that only folding may bring out, in lines with these `oddities`."""
    plain = list(map(_plain, odd))
    if "$" in odd or "\\" in odd or not all(plain):  # what folds to nothing can be anywhere
        return frozenset(wanted)
    return frozenset(wanted).intersection("".join(plain))


def pattern(phrase: Phrase) -> re.Pattern[bytes]:
    return re.compile(rb"(?: |\\[nrtf])+".join(map(re.escape, spelled(phrase))))


def searched(block: bytes) -> bytes:
    """The same lines, each with only the fields that a search looks in, unless one is damaged."""
    try:
        return _encode_lines(map(astuple, map(_decode_searched, block.splitlines())))
    except (ValueError, RecursionError):
        return block


def without_hashes(text: bytes) -> bytes:
    """They are never searched, and hold every short run of hex digits."""
    return _HASHES.sub(b"", text)


def cited(text: bytes) -> list[str]:
    """The keys of the content that these lines refer to, or continue."""
    found = _REFERENCE.findall(text)
    return [(b"%s:%s" % (form, prefix or sha)).decode() for form, sha, prefix in found]


def cites_any(text: bytes, keys: set[str]) -> bool:
    """Whether these lines may. Looking for a few hashes is much quicker than listing them all."""
    if len(keys) > _FEW:
        return not keys.isdisjoint(cited(text))
    return any(key[-64:].encode() in text for key in keys)


@lru_cache(maxsize=65_536)
def _plain(char: str) -> str:
    return _OTHER_SPACE.sub(" ", fold(char))


@lru_cache(maxsize=65_536)
def _changes(char: str, wanted: str | None) -> bool:
    plain = _plain(char)
    return plain != char and (wanted is None or not plain or any(c in wanted for c in plain))


@lru_cache(maxsize=4096)
def _folded_run(run: bytes) -> bytes:
    return spelled_text(fold(run.decode(errors="replace")))


@lru_cache(maxsize=4096)
def _folded_escapes(run: bytes) -> bytes:
    return _folded_run(json.loads(b'"%s"' % run).encode(errors="replace"))


def _also_without_colours(line: bytes) -> bytes:
    bare = _COLOURS.sub(rb"\1", line) if b"\\u001" in line else line
    return line if bare == line else line.rstrip(b"\r") + bare


def _binary(match: re.Match[bytes]) -> bytes:
    """Bytes are searched if they are UTF-8 text."""
    try:
        return msgspec.json.encode(binascii.a2b_base64(match[1]).decode())
    except ValueError:
        return b""
