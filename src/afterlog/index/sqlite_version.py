"""The oldest SQLite that the local index works with. Python uses whichever the system has."""

import sqlite3
from contextlib import closing

from afterlog.model.errors import AfterlogError

_OLDEST = (3, 25)
_JSON_IS_BUILT_IN = (3, 38)


def check() -> None:
    """Raise AfterlogError if this SQLite is too old, or was built without its JSON functions."""
    version = sqlite3.sqlite_version_info
    if version < _OLDEST or (version < _JSON_IS_BUILT_IN and not _has_json()):
        raise AfterlogError(
            "Reading a store needs SQLite 3.25 or later, with its JSON functions, and this Python "
            f"has {sqlite3.sqlite_version}. Install afterlog with a Python that brings its own, "
            "as those of uv and conda do."
        )


def _has_json() -> bool:
    with closing(sqlite3.connect(":memory:")) as db:
        try:
            db.execute("SELECT json('1')")
        except sqlite3.OperationalError:
            return False
    return True
