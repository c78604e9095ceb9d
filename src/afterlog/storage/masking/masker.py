"""Replacing the secrets in a value with markers."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from afterlog.config.settings import Privacy
from afterlog.model.scopes import join_key, split_key
from afterlog.model.values import REF
from afterlog.storage.masking.known import KnownValues
from afterlog.storage.masking.named import is_secret_field
from afterlog.storage.masking.rule import Match
from afterlog.storage.masking.run_secrets import RunSecrets, SecretsByRun
from afterlog.storage.masking.scanner import RULES, scanner_for, without_colours
from afterlog.storage.masking.values import Looks, is_distinctive, is_long_enough

ENVIRON: Mapping[Any, Any] = getattr(os.environ, "_data", os.environ)
"""The environment variables undecoded, which makes looking for a change far quicker."""

_MARKER = "[masked: {}]"
_SECRET = _MARKER.format("secret")
RULE_NAMES = {"secret", "folder", *(rule.name for rule in RULES)}
_LONGEST_MARKER = 200


class Masker:
    """Masks by the built-in rules, the user's own, and the values that are known to be secret.

    Those values come from this process's environment variables, from `learn` and, in a masker that
    `for_run` returned, from what the rules have found in that run.
    """

    def __init__(self, privacy: Privacy) -> None:
        self._patterns = [(name, re.compile(pattern)) for name, pattern in privacy.patterns]
        self._own_keys = frozenset(key.lower() for key in privacy.keys)
        self._kept = frozenset(name.lower() for name in privacy.keep)
        self._scanner = scanner_for(self._own_keys, self._kept, (REF.encode(),))
        self._marker_names = RULE_NAMES | {name for name, _ in self._patterns}
        self._known = KnownValues()
        self._environ: dict[Any, Any] = {}
        self._on_secret: Callable[[bytes, str], None] = lambda secret, name: None
        self._run: RunSecrets | None = None
        self.runs = SecretsByRun()
        self.refresh()

    def for_store(self, store: Path) -> Self:
        """Return a masker that shares each run's secrets with the other writers of a store."""
        masker = copy(self)
        masker.runs = _secrets_in(store)
        return masker

    def for_run(self, run: str | None) -> Self:
        """Return a masker that knows the secrets found in this run, and adds those it finds."""
        self.refresh()
        masker = copy(self)
        masker._run, masker._on_secret = self.runs[run], partial(masker._remember, run)
        return masker

    def __copy__(self) -> Self:
        masker = object.__new__(type(self))  # a tenth of the time that the default takes
        masker.__dict__.update(self.__dict__)
        return masker

    def refresh(self) -> None:
        """Take in variables that were set since the last look. Earlier values stay secret."""
        if self._environ != ENVIRON:
            environ = dict(ENVIRON)
            self._learn_variables(environ.items() - self._environ.items())
            if self._known.is_full():  # it must not forget a value that a variable still holds
                self._learn_variables(environ.items())
            self._environ = environ

    def is_secret_variable(self, name: str, value: str) -> bool:
        """A short word or a file's path is left alone: masking it would blot out ordinary text."""
        if name.lower() in self._kept or not is_long_enough(value):
            return False
        is_token = name in ("TOKEN", "PAT") or name.endswith("_PAT")
        needs = self._scanner.needs_of("API_TOKEN" if is_token else name)
        return (
            needs is not None
            and is_secret_field(name, os.fsencode(value), needs)
            and not (value.startswith("/") and os.path.exists(value))
        )

    def learn(self, name: str, secret: str) -> None:
        """Mask a value from now on, such as a client's key that a server has quoted back."""
        self._learn({secret: name})

    def may_change(self, line: bytes, run: str | None = None) -> bool:
        """Whether masking might change the record with this JSON. False is certain; True is not."""
        if self._environ != ENVIRON:
            self.refresh()
        if self._scanner.may_match(line) or self._patterns:  # a user's pattern has no keyword
            return True
        if self._known.groups and self._known.occur_in(line):
            return True
        secrets = self.runs[run]
        return secrets is not None and bool(secrets.unresolved or secrets.known.occur_in(line))

    def value(self, value: Any) -> Any:
        """Return a masked copy of a JSON value, which may also hold bytes."""
        kind = type(value)
        if kind is str:
            return self.text(value)
        if kind is dict:
            return self._fields(value)
        if kind is list:
            return self._items(value)
        return self.binary(bytes(value)) if isinstance(value, bytes) else value

    def text(self, text: str) -> str:
        """Return the text masked. Lone surrogates, which no file can hold, come back escaped."""
        data = _utf8(text)
        masked = self.binary(data)
        return text if masked is data and text.isascii() else masked.decode(errors="replace")

    def binary(self, data: bytes) -> bytes:
        """Return the bytes masked: the same object, if they hold no secret."""
        matches = self._find(data)
        return self._replace(data, matches) if matches else data

    def hides(self, text: str) -> bool:
        """Whether any of the text would be masked."""
        data = _utf8(text)
        return self.binary(data) is not data

    def scope(self, key: str, folder: str) -> str:
        """Return a scope that is named after a folder, unless the name is a piece of a secret."""
        name, mark = split_key(key)
        if mark and name in folder and self.text(name) not in self.text(folder):
            return join_key(_MARKER.format("folder"), mark)
        return key

    def secrets_in(self, value: Any) -> list[str]:
        """Return the secrets that the rules find in a value by their names or their places."""
        found: list[bytes] = []
        masker = copy(self)
        masker._on_secret = lambda secret, name: found.append(secret)
        masker.value(value)
        return [text for text in map(os.fsdecode, found) if is_long_enough(text)]

    def remembered(self) -> int:
        """How many values this masker's run has. If it grows, earlier text may hold a new one."""
        return self._run.known.added if self._run else 0

    def _learn_variables(self, variables: Iterable[tuple[Any, Any]]) -> None:
        decoded = sorted((os.fsdecode(name), os.fsdecode(value)) for name, value in variables)
        self._learn(
            {value: name for name, value in decoded if self.is_secret_variable(name, value)}
        )

    def _learn(self, values: dict[str, str]) -> None:
        self._marker_names.update(values.values())
        self._known.add(values)

    def _remember(self, run: str | None, secret: bytes, name: str) -> None:
        if is_distinctive(secret.decode("latin-1")):
            self._run = self.runs.open(run)
            self._run.add(secret, name)

    def _find(self, data: bytes) -> list[Match]:
        knows_values = self._run or self._known.groups
        matches = self._scanner.find(data, self._known_values if knows_values else None)
        for match in matches:
            if match.remember:
                self._on_secret(without_colours(data[match.start : match.end])[0], match.name)
        return [*matches, *self._own_patterns(data)] if self._patterns else matches

    def _known_values(self, data: bytes) -> list[Match]:
        if run := self._run:
            if run.unresolved:
                run.resolve(data)
            return self._known.find(data) + run.known.find(data)
        return self._known.find(data)

    def _own_patterns(self, data: bytes) -> Iterator[Match]:
        text = data.decode(errors="surrogateescape")
        for name, pattern in self._patterns:
            seen = end = 0
            for match in pattern.finditer(text):
                start = end + len(text[seen : match.start()].encode(errors="surrogateescape"))
                seen, end = match.end(), start + len(match[0].encode(errors="surrogateescape"))
                if end > start:
                    yield Match(start, end, name)

    def _replace(self, data: bytes, matches: Iterable[Match]) -> bytes:
        """Of matches that start together, the longest names the marker, and then the surest."""
        pieces, done = [], 0
        for match in sorted(
            matches, key=lambda m: (m.start, -m.end, m.remember, m.name == "api-key")
        ):
            if not self._is_in_marker(data, match):
                if match.start >= done:
                    pieces += [data[done : match.start], _utf8(_MARKER.format(match.name))]
                done = max(done, match.end)
        return b"".join([*pieces, data[done:]]) if pieces else data

    def _is_in_marker(self, data: bytes, match: Match) -> bool:
        """Text may be masked twice, and a marker may look like a password, or hold one."""
        opened = data.rfind(b"[", max(match.start - _LONGEST_MARKER, 0), match.start + 1)
        closed = data.find(b"]", match.end - 1, match.end + _LONGEST_MARKER)
        label, _, name = data[opened:closed].decode(errors="replace").partition(" ")
        return opened >= 0 and closed >= 0 and label == "[masked:" and name in self._marker_names

    def _fields(self, fields: dict[str, Any], parent: str = "") -> dict[str, Any]:
        """`parent` is the name of the field that holds these, if that is a secret name."""
        masked = {}
        for key, value in fields.items():
            name = key
            if key in ("value", "Value"):  # {"name": "API_KEY", "value": ...}
                labels = map(fields.get, ("name", "key", "Name", "Key"))
                name = next((label for label in labels if type(label) is str), key)
            elif key == "pass" and ("user" in fields or "username" in fields):
                name = "password"
            elif key == "token" and "logprob" in fields:  # a model's
                name = ""
            if parent and self._scanner.needs_of(name) is None:
                name = f"{parent}_{name}"
            masked[self._key(key)] = self._field(name, value)
        return masked

    def _field(self, name: str, value: Any) -> Any:
        needs = self._scanner.needs_of(name)
        if needs is None:
            return self.value(value)
        if name.lower() in self._own_keys:
            return _SECRET
        if type(value) is dict:
            return self._fields(value, name)
        if type(value) is list:
            if name.lower() == "auth" and len(value) == 2:  # a user and a password
                return [self.value(value[0]), self._field("password", value[1])]
            return self._items([self._field(name, item) for item in value])
        if type(value) is int and needs is Looks.WORDS and value > 999:
            return _SECRET
        return _SECRET if self._is_secret(name, value, needs) else self.value(value)

    def _is_secret(self, name: str, value: Any, needs: Looks) -> bool:
        """Whether a value under a secret name is text to mask whole. If so, it is remembered."""
        data = _utf8(value) if type(value) is str else value
        if not (isinstance(data, bytes) and is_secret_field(name, data, needs)):
            return False
        is_header = "authorization" in name.lower()  # its first word is the scheme
        self._on_secret(data.split()[-1] if is_header else bytes(data), "secret")
        return True

    def _items(self, items: list[Any]) -> list[Any]:
        if len(items) == 2 and isinstance(items[0], str | bytes) and len(items[0]) < 60:
            # A header or a variable as a pair, or just two words: ["auth", "billing"].
            name = items[0] if isinstance(items[0], str) else items[0].decode("latin-1")
            needs = None if " " in name else self._scanner.needs_of(name)
            if needs and self._is_secret(name, items[1], max(needs, Looks.MIXED)):
                return [self.value(items[0]), _SECRET]
        if len(items) < 2 or not all(type(item) is str for item in items):
            return list(map(self.value, items))
        masked, parts = [], list(map(_utf8, items))
        for part, matches in zip(parts, self._scanner.find_across(parts), strict=True):
            for match in matches:
                if match.remember:
                    self._on_secret(part[match.start : match.end], match.name)
            masked.append(self._replace(part, matches + self._find(part)).decode(errors="replace"))
        return masked

    def _key(self, key: str) -> str:
        """A key that could pass for a reference gets another `$`, which readers take off."""
        key = self.text(key)
        return "$" + key if key.startswith("$") and key.lstrip("$").startswith(REF[1:]) else key


@lru_cache(maxsize=16)
def masker_for(privacy: Privacy) -> Masker:
    """Return the masker that this process shares for these settings."""
    return Masker(privacy)


_secrets_in = lru_cache(maxsize=32)(SecretsByRun)


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
