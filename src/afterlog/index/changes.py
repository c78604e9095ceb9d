"""Which files differ from what the index has read, found without opening any.

Every file is asked for its size, since anything may append to any of them. The index keeps a
digest of each folder's answers, and goes through the files of only those that differ.
"""

import marshal
import sqlite3
from hashlib import blake2b
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec

from afterlog.index import tables
from afterlog.index.database import OutdatedError
from afterlog.index.progress import Stamp, stamp
from afterlog.storage import paths

_TABLES = {paths.EVENTS_SUFFIX: "files", paths.CONTENT_SUFFIX: "content_files"}
_FACTS = attrgetter("st_size", "st_mtime_ns", "st_ino")


class Changes(NamedTuple):
    """The `files` with one suffix that are new or changed since the index was in some `state`."""

    suffix: str
    state: tuple[str, str]
    files: dict[str, Stamp]
    digests: dict[str, str]

    def still_hold(self, db: sqlite3.Connection) -> bool:
        """Whether no other process has caught up meanwhile."""
        return self.state == _state(db, self.suffix)

    def save(self, db: sqlite3.Connection) -> None:
        """In the transaction that reads the files."""
        tables.set_meta(db, f"folders of {self.suffix}", tables.packed(self.digests))


def changes(db: sqlite3.Connection, store: Path, suffix: str) -> Changes:
    """Raises OutdatedError if a file is gone."""
    state = _state(db, suffix)
    before = msgspec.json.decode(state[1], type=dict[str, str])
    found = Changes(suffix, state, {}, {})
    query = f"""SELECT path, size, modified, inode FROM {_TABLES[suffix]}
                WHERE path > ?1 || '/' AND path < ?1 || '0'"""  # "0" follows "/"
    for folder, files in paths.folders(store, suffix):
        if not files:
            continue
        facts = marshal.dumps((list(files), list(map(_FACTS, files.values()))), 2)
        digest = found.digests[folder] = blake2b(facts, digest_size=8).hexdigest()
        if digest != before.get(folder):
            now = {f"{folder}/{name}": stamp(stat) for name, stat in files.items()}
            for path, *read in db.execute(query, [folder]).fetchall() if folder in before else ():
                if path not in now:
                    raise OutdatedError(path)
                if now[path] == tuple(read):
                    del now[path]
            found.files.update(now)
    if gone := before.keys() - found.digests:
        raise OutdatedError(gone.pop())
    return found


def _state(db: sqlite3.Connection, suffix: str) -> tuple[str, str]:
    return tables.meta(db, "identity"), tables.meta(db, f"folders of {suffix}", "{}")
