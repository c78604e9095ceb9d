"""Masking stored records again with the current rules."""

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
_ListKey = tuple[tuple[str, ...], str]

_MARKER = re.compile(rb"\[masked: ([^\]\\]{1,200})\]|" + re.escape(NOT_STORED.encode()))
_TRUNCATED_FIELDS = ("type", "kind", "call", "name", "summary", "source", "scope", "error")


class NewContent:
    """The content lines that redacted records cite, by key. Each follows those that it extends."""

    def __init__(self) -> None:
        self.lines: dict[str, bytes] = {}
        self.known: dict[str, str] = {}


class Redactor:
    """Applies one project's masks, and the texts that the user asked to redact.

    The masker remembers the secrets that it has seen in a run. Pass the whole run to `learn` first,
    so that it also masks the occurrences before the one that it recognised.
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
        """Learn the secrets in some of one run's records.

        Return whether any record would change.
        """
        self._masker.runs.clear()
        histories, resolve, changed = _ChatHistories(fetch), Resolver(fetch).resolve, False
        for line in records:
            shortened, lists = histories.shorten(line)
            changed |= bool(self._redacted_line(shortened, resolve, NewContent(), Counter()))
            histories.checked |= lists
        return changed

    def redact(
        self, records: Iterable[Line], fetch: Fetch, content: NewContent, rules: Counter[str]
    ) -> dict[int, bytes]:
        """Return the new line of each record that changes, by the record's index.

        New content lines are added to `content`, and new markers are counted in `rules`.
        """
        histories, resolve, new_lines = _ChatHistories(fetch), Resolver(fetch).resolve, {}
        for index, line in enumerate(records):
            shortened, lists = histories.shorten(line)
            is_clean = shortened is not line and not self._redacted_line(
                shortened, resolve, NewContent(), Counter()
            )
            if not is_clean and (text := self._redacted_line(line, resolve, content, rules)):
                new_lines[index] = text
            else:
                histories.checked |= lists
        return new_lines

    def value(self, value: Any) -> Any:
        """Return a masked copy of a plain value, such as a name."""
        return self._masker.value(self._texts.mask(value))

    def _redacted_line(
        self, line: Line, resolve: Resolve, content: NewContent, rules: Counter[str]
    ) -> bytes | None:
        """Return a record's line with the masks applied, or None if its values do not change."""
        before = _with_full_names(with_content(line, resolve))
        record = self._texts.mask_record(before) if self._texts else before
        record = record if self._keeps_content else without_content(record)
        content_writer = ContentWriter(content.known)
        text = encode_record(record, self._masker, content_writer)
        if text == line[0]:
            return None
        # Another release or program may have laid the same values out in another way.
        new_content = {
            key[0]: content_line
            for content_line in content_writer.lines
            if (key := content_in(content_line))
        }
        resolver = Resolver(lambda key: new_content.get(key) or content.lines.get(key))
        after = _with_full_names(with_content(lines.parse(text)[0][0], resolver.resolve))
        if after == before:
            return None
        content_writer.save(len)
        content.lines.update(
            {
                key: content_line
                for key, content_line in new_content.items()
                if key not in content.lines
            }
        )
        rules.update(_count_markers(after) - _count_markers(before))
        return text


class _ChatHistories:
    """Avoids checking the same messages again, since each call of a chat repeats the earlier ones.

    Attributes:
        checked: The lists that are known to be clean, each as its field's path and its hash.
    """

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self.checked: set[_ListKey] = set()

    def shorten(self, line: Line) -> tuple[Line, set[_ListKey]]:
        """Return the record with only each chat's new messages, and the lists that it cites."""
        lists: set[_ListKey] = set()
        data = self._shorten(line[1].data, (), lists)
        if data == line[1].data:
            return line, lists
        record = replace(line[1], data=data)
        return (msgspec.json.encode(record), record), lists

    def _shorten(self, value: Any, path: tuple[str, ...], lists: set[_ListKey]) -> Any:
        if type(value) is not dict:
            return value
        if not is_ref(value):
            return {key: self._shorten(item, (*path, key), lists) for key, item in value.items()}
        if value[REF] != "json" or not (text := self._fetch(f"json:{value['sha256']}")):
            return value
        lists.add((path, str(value["sha256"])))
        with suppress(ValueError, TypeError):
            stored = msgspec.json.decode(text, type=ContentLine)
            # A list of strings is checked whole: `--token` marks the next item as a secret.
            if (path, stored.prefix) in self.checked and all(type(v) is dict for v in stored.value):
                return stored.value
        return value


def _with_full_names(record: Record) -> Record:
    """Restore each long name that was truncated, since the cut may have split a secret."""
    data = record.data or {}
    for field in _TRUNCATED_FIELDS:
        short, full = getattr(record, field), data.get(f"full_{field}")
        if short and short.endswith("…") and type(full) is str and full.startswith(short[:-1]):
            setattr(record, field, data.pop(f"full_{field}"))
    record.data = data or None
    return record


def _count_markers(record: Record) -> Counter[str]:
    """Count the markers in a record by rule. Content that was not stored counts as "content"."""
    text = msgspec.json.encode(record, enc_hook=lambda data: bytes(data).decode(errors="replace"))
    return Counter(rule.decode() or "content" for rule in _MARKER.findall(text))
