"""The secrets that were recognised in each run, so that a later mention is masked too.

One run is often written by many processes: each hook is one, and so is each import. They share
what they found through `<store>/fingerprints/<run>`, which holds a keyed hash of each value. The
key is kept outside the store, so a copy of the store gives no way to test a guess.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from afterlog.config.settings import user_folder
from afterlog.model.ids import is_run_id
from afterlog.storage import paths
from afterlog.storage.masking.known import MOST_VALUES, KnownValues
from afterlog.storage.masking.rule import regex
from afterlog.storage.signals import reraise_from_signal_handler

_MOST_RUNS = 1024


class _Shape(NamedTuple):
    """Where to look for a value: its length, and the place and length of its longest word."""

    length: int
    word_offset: int
    word_length: int


class RunSecrets:
    """One run's secrets: the values that this process knows, and the fingerprints of the others."""

    def __init__(self, file: Path | None) -> None:
        self.known = KnownValues()
        self.unresolved: dict[_Shape, set[str]] = {}
        self._file = file
        self._bytes_read = 0
        self._seen: set[str] = set()

    def add(self, value: bytes, name: str) -> None:
        """Remember a value and the name for its marker, and tell other processes of it."""
        if not self.known.add({os.fsdecode(value): name}):
            return
        words = regex(r"[A-Za-z0-9]+").finditer(value.decode("latin-1"))
        word = max(words, key=lambda word: len(word[0]), default=None)
        if self._file and word and len(self._seen) < MOST_VALUES:
            try:
                fingerprint = self._fingerprint(value)
                if fingerprint not in self._seen:
                    self._seen.add(fingerprint)
                    paths.create(self._file.parent.parent)
                    self._file.parent.mkdir(mode=0o700, exist_ok=True)
                    with open(self._file, "a", opener=paths.private_opener) as file:
                        file.write(f"\n{len(value)} {word.start()} {len(word[0])} {fingerprint}\n")
            except OSError as error:  # the record must still be written, and is masked either way
                reraise_from_signal_handler(error)

    def load(self) -> None:
        """Read the fingerprints that other processes have added."""
        assert self._file
        with open(self._file, "rb") as file:
            file.seek(self._bytes_read)
            text = file.read().decode("latin-1")
        self._bytes_read += text.rfind("\n") + 1
        for *numbers, fingerprint in regex(r"(?m)^(\d+) (\d+) (\d+) (\w{32})\n").findall(text):
            if fingerprint not in self._seen:
                self._seen.add(fingerprint)
                self.unresolved.setdefault(_Shape(*map(int, numbers)), set()).add(fingerprint)

    def resolve(self, text: bytes) -> None:
        """Find the values in a text that have one of the fingerprints. They are known from then."""
        shapes: dict[int, list[_Shape]] = {}
        for shape in self.unresolved.copy():
            shapes.setdefault(shape.word_length, []).append(shape)
        words = regex(rf"[A-Za-z0-9]{{{min(shapes, default=1)},}}")
        # The `n` of `\n` in JSON text is no part of the word after it.
        for word in words.finditer(text.decode("latin-1").replace("\\n", "  ")):
            for shape in shapes.get(len(word[0]), ()):
                start = word.start() - shape.word_offset
                value = text[start : start + shape.length]
                fingerprints = self.unresolved.get(shape, set())
                with suppress(FileNotFoundError, PermissionError):
                    if (fingerprint := self._fingerprint(value)) in fingerprints:
                        self.known.add({os.fsdecode(value): "secret"})
                        fingerprints.discard(fingerprint)
                        if not fingerprints:
                            self.unresolved.pop(shape, None)

    def _fingerprint(self, value: bytes) -> str:
        assert self._file
        salted = self._file.name.encode() + value
        return hashlib.blake2b(salted, key=user_key(), digest_size=16).hexdigest()


class SecretsByRun(dict[str | None, RunSecrets | None]):
    """Each run's secrets, or None if it has none. With no store, they last as long as the process.

    The dictionary is a cache of what the files said: clear it to look at them again.
    """

    def __init__(self, store: Path | None = None) -> None:
        self._folder = store and f"{store}/{paths.FINGERPRINTS}/"
        self._runs: dict[str, RunSecrets] = {}

    def __missing__(self, run: str | None) -> RunSecrets | None:
        secrets = self._runs.get(run or "")
        if run and self._folder and os.access(self._folder + run, os.R_OK) and is_run_id(run):
            secrets = self.open(run)
            with suppress(FileNotFoundError):  # the run was deleted just now
                secrets.load()
        if len(self) > _MOST_RUNS:
            self.clear()
        self[run] = secrets
        return secrets

    def open(self, run: str | None) -> RunSecrets:
        """Return a run's secrets, to add to them. Records outside any run share one set."""
        file = Path(self._folder + run) if self._folder and run and is_run_id(run) else None
        secrets = self._runs.pop(run or "", None) or RunSecrets(file)
        self[run] = self._runs[run or ""] = secrets
        if len(self._runs) > _MOST_RUNS:
            self._runs.pop(next(iter(self._runs.copy())), None)
        return secrets


_keys: dict[str | None, bytes] = {}


def user_key() -> bytes:
    """Return this user's key for fingerprints, which is made at its first use."""
    home = os.environ.get("HOME")
    if home not in _keys:
        file = user_folder("state") / "fingerprint.key"
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # If several processes get here at once, the first to append gives the key.
        with open(file, "a+b", buffering=0, opener=paths.private_opener) as opened:
            if not opened.tell():
                opened.write(os.urandom(32))
            opened.seek(0)
            _keys[home] = opened.read(32)
    return _keys[home]
