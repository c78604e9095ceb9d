"""The lines that an import has replaced, so that `push` can remove a database's copies of them."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from afterlog.storage import state
from afterlog.storage.masking.run_secrets import user_key

_HASH_BYTES = 8


class Replaced(msgspec.Struct, tag="replaced", frozen=True):
    """The hashes of some lines that a run no longer has, joined. It is kept in the state file."""

    run: str
    lines: bytes

    def hashes(self) -> list[int]:
        """Return each line's hash, as ClickHouse's `halfMD5` gives it."""
        starts = range(0, len(self.lines), _HASH_BYTES)
        return [int.from_bytes(self.lines[start : start + _HASH_BYTES]) for start in starts]


def salt() -> str:
    """Return the text that is hashed before each line.

    A line may have been replaced because it held a secret. This comes from a key outside the
    store, so that a copy of the store gives no way to test a guess.
    """
    return hashlib.blake2b(b"replaced lines", key=user_key(), digest_size=16).hexdigest()


def line_hash(line: bytes) -> bytes:
    """Return the hash by which a record's line is remembered."""
    return hashlib.md5(salt().encode() + line.strip(), usedforsecurity=False).digest()[:_HASH_BYTES]


def note_replaced(store: Path, hashes: Mapping[str, Iterable[bytes]]) -> None:
    """Remember the hashes of each run's replaced lines. Call it once they are in no file."""
    state.append(store, (Replaced(run, b"".join(lines)) for run, lines in hashes.items()))
