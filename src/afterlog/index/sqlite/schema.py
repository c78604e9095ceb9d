"""The tables of `index.db`, and small helpers for querying them."""

import sqlite3
from contextlib import closing
from typing import Any

import msgspec

from afterlog.index.merging import RULES_VERSION
from afterlog.model.errors import AfterlogError

SCHEMA_VERSION = 5 + RULES_VERSION
"""An index with another version is rebuilt. Increase it when a table changes, or folding does."""

TABLES = """
-- Single values, as JSON: which runs are pruned, how far `events` is filled, the prices of `costs`.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;

-- Each events file and content file, and how much of it has been indexed.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    path TEXT UNIQUE,                  -- relative to traces/
    suffix TEXT,
    scope TEXT,
    size INTEGER DEFAULT 0,            -- size, mtime_ns and inode are from its last stat()
    mtime_ns INTEGER DEFAULT 0,
    inode INTEGER DEFAULT 0,
    indexed_bytes INTEGER DEFAULT 0,
    checksum INTEGER DEFAULT 0,        -- of all the indexed bytes
    ending_checksum INTEGER DEFAULT 0, -- of the last few of them
    skipped_lines INTEGER DEFAULT 0,
    has_lines_without_run INTEGER DEFAULT 0
);
CREATE INDEX files_with_skipped_lines ON files (path) WHERE skipped_lines;

-- A block is about 128 KiB of whole lines. Listing and searching read the files block by block.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY,
    file INTEGER,
    offset INTEGER,
    length INTEGER,
    first_us INTEGER,                  -- null if it has no records, as in a content file
    last_us INTEGER,
    types TEXT                         -- its record types, as a JSON list
);
CREATE INDEX blocks_by_file ON blocks (file);

-- For search: a block's lines with accents, colour codes and the like folded away. A line that
-- folding would only put in lower case is left empty, because the file itself is scanned for it.
CREATE TABLE folded_blocks (block INTEGER PRIMARY KEY, text BLOB);

-- Where each run's records are. A segment is a series of adjacent lines in one block.
CREATE TABLE segments (
    run TEXT,                          -- empty for events outside any run
    block INTEGER,
    offset INTEGER,                    -- in the file
    length INTEGER,
    has_events INTEGER,
    PRIMARY KEY (run, block, offset)
) WITHOUT ROWID;

-- Where each large value is. The key is <format>:<sha256>.
CREATE TABLE content (
    key TEXT PRIMARY KEY, file INTEGER, offset INTEGER, length INTEGER
) WITHOUT ROWID;

CREATE TABLE scopes (key TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, -- a run that changes gets a new, higher one
    id TEXT UNIQUE,
    scope TEXT,
    status TEXT,                       -- as recorded, so never running or crashed
    start_us INTEGER,
    end_us INTEGER,
    tokens INTEGER,                    -- 0 if it called no model, and null if no call said
    from_otlp INTEGER,
    has_stated_totals INTEGER,
    session TEXT,
    is_open INTEGER,                   -- whether a process has spans open in it
    hosts TEXT,                        -- JSON list of every host that wrote to it
    replayed TEXT,                     -- JSON list of its calls that an earlier run also has
    version TEXT,                      -- a checksum of its records and of `replayed`
    sql_version TEXT,                  -- what its rows in `spans` and `events` were made from
    body TEXT                          -- the whole `Run`, as JSON
);
CREATE INDEX runs_by_start ON runs (start_us);
CREATE INDEX runs_by_scope ON runs (scope, start_us);
CREATE INDEX runs_by_session ON runs (session) WHERE session IS NOT NULL;
CREATE INDEX runs_with_stated_totals ON runs (start_us) WHERE has_stated_totals;
CREATE INDEX open_runs ON runs (id) WHERE is_open;

-- What conditions can match in each run, by its number: its labels, name, model, agents, branches
-- and commits. Of the values of one key, the main one is what the run is grouped by.
CREATE TABLE labels (
    run INTEGER, key TEXT, value TEXT, is_main INTEGER,
    as_number REAL,                    -- null unless the value is a decimal number
    PRIMARY KEY (key, value, run)
) WITHOUT ROWID;
CREATE INDEX labels_by_run ON labels (run, key, is_main);
CREATE TABLE scores (run INTEGER, key TEXT, value REAL, PRIMARY KEY (run, key)) WITHOUT ROWID;
CREATE INDEX scores_by_value ON scores (key, value);

-- Each run's cost, by its number. Only the queries that need it fill it: see `figures.py`.
CREATE TABLE costs (run INTEGER PRIMARY KEY, usd REAL, lower_bound INTEGER);

-- The tokens of each run's model calls. See `UsageRow`.
CREATE TABLE usage (
    run TEXT, scope TEXT, model TEXT, provider TEXT, tier TEXT, at_us INTEGER, context INTEGER,
    state TEXT, calls INTEGER, partial_calls INTEGER, input INTEGER, output INTEGER,
    cache_read INTEGER, cache_write INTEGER, cache_write_1h INTEGER, web_searches INTEGER,
    branch TEXT, run_number INTEGER
);
CREATE INDEX usage_by_run ON usage (run);

-- The providers' call ids in each run. A resumed or forked session repeats earlier calls.
CREATE TABLE calls (run TEXT, call TEXT, PRIMARY KEY (run, call)) WITHOUT ROWID;
CREATE INDEX calls_by_id ON calls (call);

-- What `report`, `why` and `check` computed for each run. See `Summary`.
CREATE TABLE summaries (kind TEXT, run TEXT, key TEXT, body BLOB, PRIMARY KEY (kind, run));

-- The rows that users query. Only `afterlog sql` needs them, so it is what fills them.
CREATE TABLE spans (
    run TEXT, id TEXT, parent TEXT, scope TEXT, kind TEXT, name TEXT, status TEXT,
    start TEXT, start_us INTEGER, day TEXT, duration_ms REAL, error TEXT, depth INTEGER,
    agent TEXT, stage TEXT, source TEXT, attempt INTEGER, model TEXT, duplicate INTEGER,
    input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER,
    cache_write_tokens INTEGER, cache_write_1h_tokens INTEGER, cost_usd REAL,
    findings TEXT, artifacts TEXT, data TEXT
);
CREATE INDEX spans_by_run ON spans (run, id);
CREATE INDEX spans_by_start ON spans (start);
CREATE INDEX spans_by_day ON spans (day, input_tokens, output_tokens, cost_usd);
CREATE INDEX spans_by_model ON spans (model, input_tokens, output_tokens, cost_usd);
CREATE INDEX spans_by_kind ON spans (kind, name, duration_ms, stage, cost_usd);
CREATE INDEX failed_spans ON spans (name) WHERE status = 'error';
CREATE TABLE events (
    id TEXT, ts TEXT, ts_us INTEGER, day TEXT, type TEXT, run TEXT, span TEXT, scope TEXT,
    agent, stage,                      -- from `data`, so of any type
    source TEXT, summary TEXT, data TEXT
);
CREATE INDEX events_by_run ON events (run);
CREATE INDEX events_by_type ON events (type);
CREATE UNIQUE INDEX events_without_run ON events (ts_us, id) WHERE run IS NULL;
"""

IN_LIST = "IN (SELECT value FROM json_each(?))"
"""Tests membership in a list of any length, which is passed as one `to_json` parameter."""

_OLDEST_SQLITE = (3, 25)
_JSON_IS_BUILT_IN = (3, 38)
_encode = msgspec.json.Encoder().encode


class OutdatedError(Exception):
    """A file that was indexed is gone or was edited, so the index must be rebuilt."""


def to_json(value: object) -> str:
    return _encode(value).decode()


def column(db: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    """Run a query and return the first column of every row."""
    return [row[0] for row in db.execute(query, parameters)]


def get_setting(db: sqlite3.Connection, name: str, default: Any = None) -> Any:
    values = column(db, "SELECT value FROM settings WHERE name = ?", name)
    return msgspec.json.decode(values[0]) if values else default


def set_setting(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", [name, to_json(value)])


def check_sqlite_version() -> None:
    """Raise AfterlogError if Python's SQLite is too old, or lacks the JSON functions."""
    version = sqlite3.sqlite_version_info
    if version < _OLDEST_SQLITE or (version < _JSON_IS_BUILT_IN and not _has_json()):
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
