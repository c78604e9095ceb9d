"""Reading a SQLite database that another program owns, and may be writing."""

import sqlite3
from pathlib import Path

SQLITE = b"SQLite format 3\0"


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Open a database without changing it, blocking its writer or leaving a file beside it."""
    # With no write-ahead log beside it, even a read-only connection would leave one behind.
    live = path.with_name(f"{path.name}-wal").exists()
    db = sqlite3.connect(
        f"{path.resolve().as_uri()}?{'mode=ro' if live else 'immutable=1'}", uri=True
    )
    db.row_factory = sqlite3.Row
    db.text_factory = lambda text: text.decode(errors="replace")
    return db
