"""Masking stored records again, by today's rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from afterlog.config.settings import Privacy
from afterlog.importing.native import with_content
from afterlog.model.records import Record
from afterlog.model.values import NOT_STORED, REF, is_ref
from afterlog.storage import lines
from afterlog.storage.content import ContentLine, ContentWriter, Resolver, content_in
from afterlog.storage.encoding import encode_record, without_content
from afterlog.storage.lines import Line
from afterlog.storage.masking.masker import Masker
from afterlog.storage.masking.run_secrets import SecretsByRun
from afterlog.storage.redacted import RULE, RedactedTexts

Fetch = Callable[[str], bytes | None]
Resolve = Callable[[Any], Any]
_List = tuple[tuple[str, ...], str]

_MARKER = re.compile(rb"\[masked: ([^\]\\]{1,200})\]|" + re.escape(NOT_STORED.encode()))
_CUT_FIELDS = ("type", "kind", "call", "name", "summary", "source", "scope", "error")


class NewContent:
    """The content lines that redacted records cite, by key, each after those that it builds on."""

    def __init__(self) -> None:
        self.lines: dict[str, bytes] = {}
        self.known: dict[str, str] = {}


class Redactor:
    """One project's masks, and the texts that the user gave.

    A masker remembers the secrets that it has seen in a run. So give it all of a run to `learn`
    first, and it also masks the mentions that came before the one that it recognised.
    """

    def __init__(
        self, privacy: Privacy, texts: RedactedTexts, secrets: Iterable[str], runs: SecretsByRun
    ) -> None:
        self._keeps_content, self._texts = privacy.content, texts
        self._masker = Masker(privacy)
        self._masker.runs = runs
        for secret in secrets:
            self._masker.learn(RULE, secret)

    def learn(self, records: Iterable[Line], fetch: Fetch) -> bool:
        """Look at some of one run's records, and say whether any of them would change."""
        self._masker.runs.clear()
        chats, resolve, changed = _Chats(fetch), Resolver(fetch).resolve, False
        for line in records:
            shortened, lists = chats.shorten(line)
            changed |= bool(self._new_line(shortened, resolve, NewContent(), Counter()))
            chats.checked |= lists
        return changed

    def redact(
        self, records: Iterable[Line], fetch: Fetch, content: NewContent, rules: Counter[str]
    ) -> dict[int, bytes]:
        """The new lines of those records that need one, by index. `rules` counts new markers."""
        chats, resolve, new = _Chats(fetch), Resolver(fetch).resolve, {}
        for index, line in enumerate(records):
            shortened, lists = chats.shorten(line)
            is_clean = shortened is not line and not self._new_line(
                shortened, resolve, NewContent(), Counter()
            )
            if not is_clean and (text := self._new_line(line, resolve, content, rules)):
                new[index] = text
            else:
                chats.checked |= lists
        return new

    def value(self, value: Any) -> Any:
        """A masked copy of a plain value, such as a name."""
        return self._masker.value(self._texts.mask(value))

    def _new_line(
        self, line: Line, resolve: Resolve, content: NewContent, rules: Counter[str]
    ) -> bytes | None:
        before = _uncut(with_content(line, resolve))
        record = self._texts.mask_record(before) if self._texts else before
        record = record if self._keeps_content else without_content(record)
        spill, spilled = ContentWriter(content.known), dict[str, bytes]()
        text = encode_record(record, self._masker, spill)
        if text == line[0]:
            return None
        # Another release or program may have laid the same values out in another way.
        spilled = {key[0]: new for new in spill.lines if (key := content_in(new))}
        resolver = Resolver(lambda key: spilled.get(key) or content.lines.get(key))
        after = _uncut(with_content(lines.parse(text)[0][0], resolver.resolve))
        if after == before:
            return None
        spill.save(len)
        content.lines.update({k: new for k, new in spilled.items() if k not in content.lines})
        rules.update(_markers(after) - _markers(before))
        return text


class _Chats:
    """Each call of a chat repeats the messages before it. These need to be looked at only once.

    checked: The lists that need no further look, each as the path of its field and its hash.
    """

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self.checked: set[_List] = set()

    def shorten(self, line: Line) -> tuple[Line, set[_List]]:
        """The record with only the new messages of each chat, and the lists that it cites."""
        lists: set[_List] = set()
        data = self._shorten(line[1].data, (), lists)
        if data == line[1].data:
            return line, lists
        record = replace(line[1], data=data)
        return (msgspec.json.encode(record), record), lists

    def _shorten(self, value: Any, path: tuple[str, ...], lists: set[_List]) -> Any:
        if type(value) is not dict:
            return value
        if not is_ref(value):
            return {key: self._shorten(item, (*path, key), lists) for key, item in value.items()}
        if value[REF] != "json" or not (text := self._fetch(f"json:{value['sha256']}")):
            return value
        lists.add((path, str(value["sha256"])))
        with suppress(ValueError, TypeError):
            stored = msgspec.json.decode(text, type=ContentLine)
            # In a list of words, one may say what the next is.
            if (path, stored.prefix) in self.checked and all(type(v) is dict for v in stored.value):
                return stored.value
        return value


def _uncut(record: Record) -> Record:
    """Put back each long name that was cut, since the cut may have gone through a secret."""
    data = record.data or {}
    for field in _CUT_FIELDS:
        short, full = getattr(record, field), data.get(f"full_{field}")
        if short and short.endswith("…") and type(full) is str and full.startswith(short[:-1]):
            setattr(record, field, data.pop(f"full_{field}"))
    record.data = data or None
    return record


def _markers(record: Record) -> Counter[str]:
    text = msgspec.json.encode(record, enc_hook=lambda data: bytes(data).decode(errors="replace"))
    return Counter(rule.decode() or "content" for rule in _MARKER.findall(text))
