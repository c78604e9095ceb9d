"""Masking stored records again, by today's rules."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from afterlog.config.settings import Privacy
from afterlog.ingest.native import whole
from afterlog.model.records import Record
from afterlog.model.values import NOT_STORED
from afterlog.store import lines
from afterlog.store.content import Resolver, Spill, content_in
from afterlog.store.lines import Line
from afterlog.store.masking.masker import Masker
from afterlog.store.masking.run_secrets import SecretsByRun
from afterlog.store.prepare import prepare, without_content
from afterlog.store.redacted import RULE, RedactedTexts

Resolve = Callable[[Any], Any]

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

    def learn(self, records: Iterable[Line], resolve: Resolve) -> bool:
        """Look at some of a run's records, and say whether any of them would change."""
        self._masker.runs.checked.clear()
        changed = [self.record(line, resolve, NewContent(), Counter()) for line in records]
        return any(changed)

    def record(
        self, line: Line, resolve: Resolve, content: NewContent, rules: Counter[str]
    ) -> bytes | None:
        """The record's new line, or None if it needs none. `rules` counts the new markers."""
        before = _uncut(whole(line, resolve))
        record = self._texts.mask_record(before) if self._texts else before
        record = record if self._keeps_content else without_content(record)
        spill, spilled = Spill(content.known), dict[str, bytes]()
        text = prepare(record, self._masker, spill)
        if text == line[0]:
            return None
        # Another release or program may have laid the same values out in another way.
        spilled = {key[0]: new for new in spill.lines if (key := content_in(new))}
        resolver = Resolver(lambda key: spilled.get(key) or content.lines.get(key))
        after = _uncut(whole(lines.parse(text)[0][0], resolver.resolve))
        if after == before:
            return None
        spill.save(len)
        content.lines.update({k: new for k, new in spilled.items() if k not in content.lines})
        rules.update(_markers(after) - _markers(before))
        return text

    def value(self, value: Any) -> Any:
        """A masked copy of a plain value, such as a name."""
        return self._masker.value(self._texts.mask(value))

    def run(
        self, records: Sequence[Line], resolve: Resolve, content: NewContent, rules: Counter[str]
    ) -> dict[int, bytes]:
        """The new lines for some of one run's records, by their index."""
        new = (self.record(line, resolve, content, rules) for line in records)
        return {index: text for index, text in enumerate(new) if text}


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
