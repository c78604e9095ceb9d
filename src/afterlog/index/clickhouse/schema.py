"""The ClickHouse tables as of schema version 1. Later changes are in `migrations.py`.

Every table replaces rows that have the same key, so sending a row twice changes nothing.

`record_rows` and `content_rows` hold the lines of the stores' files. `run_rows` and `span_rows` are
computed from them by the latest push. A row with a higher `version` covers more records.
"""

from collections.abc import Iterator
from typing import NamedTuple

from afterlog.model.records import TOKEN_FIELDS

COMMENT = "afterlog {version}"
"""Each table's comment, which holds its schema version."""

REVISION_BITS = 24
"""A row's `version` is its run's record count. These low bits count rewrites at the same count."""

SPEND_KEY = ("model", "provider", "tier", "at_us", "context", "state")
SPEND_SUMS = ("calls", "partial_calls", *TOKEN_FIELDS)
SPEND_EXTRAS = {"branch": "Nullable(String)", "web_searches": "Int64"}
"""The fields of `UsageRow` that `spend` has no place for. A run's `body` has a list for each, under
`spend`, unless none of its rows has a value."""

_WORD = "LowCardinality(String)"
_LABEL = "LowCardinality(Nullable(String))"
_TEXT = "String CODEC(ZSTD(1))"
_TIME = "Int64 CODEC(Delta, ZSTD(1))"
_NOW = "toUnixTimestamp64Micro(now64(6))"


class Table(NamedTuple):
    """A table's SQL: its columns, sort key, sharding key, version column and index granularity."""

    columns: str
    key: str
    shard_by: str
    version: str = ""
    granule: int = 1024


TABLES = {
    "record_rows": Table(
        f"""run {_WORD}, ts_us {_TIME}, id String, type {_WORD}, span String, source {_WORD},
        call UInt64, scope {_WORD}, host {_WORD}, file {_WORD}, place {_TIME},
        line {_TEXT}, folded {_TEXT},
        key UInt64 MATERIALIZED cityHash64(if(id = '', line, id)) CODEC(NONE),
        arrived_us Int64 MATERIALIZED {_NOW} CODEC(ZSTD(1)),
        INDEX by_time ts_us TYPE minmax, INDEX by_arrival arrived_us TYPE minmax""",
        key="run, ts_us, key",
        shard_by="run, if(run = '', ts_us, 0)",
    ),
    "content_rows": Table(
        f"""key String, family String, depth UInt32, line {_TEXT}, folded {_TEXT},
        size UInt32 MATERIALIZED length(line),
        nearness UInt32 MATERIALIZED bitNot(depth)""",
        key="key, family",
        shard_by="key",
        version="nearness",
        granule=64,
    ),
    "run_rows": Table(
        f"""id String, version UInt64, scope {_WORD}, status {_WORD}, start_us Int64, end_us Int64,
        session String, agents Array({_WORD}), hosts Array({_WORD}), writers Array(String),
        stand_in Bool, calls Array(String), replayed Array(String), body {_TEXT},
        spend Array(Tuple(
            model {_LABEL}, provider {_LABEL}, tier {_LABEL}, at_us Int64, context UInt32,
            state {_WORD}, {", ".join(f"{name} Int64" for name in SPEND_SUMS)}))""",
        key="id",
        shard_by="id",
        version="version",
        granule=256,
    ),
    "span_rows": Table(
        f"""run {_WORD}, id String, version UInt64, parent Nullable(String), scope {_WORD},
        kind {_WORD}, name {_TEXT}, status {_WORD}, writer {_WORD}, start_us Int64,
        duration_ms Nullable(Float64), error Nullable(String), depth UInt32, agent {_LABEL},
        stage {_LABEL}, source {_LABEL}, attempt Nullable(UInt32), model {_LABEL},
        provider {_LABEL}, tier {_LABEL}, duplicate UInt8, tokens Array(Int64),
        findings Nullable(String), artifacts {_TEXT}, data {_TEXT}""",
        key="run, id",
        shard_by="run",
        version="version",
        granule=8192,
    ),
    "call_rows": Table("call UInt64, run String", key="call, run", shard_by="call", granule=256),
    "writer_rows": Table(
        f"""store String, writer String, status {_WORD},
        seen_us Int64 MATERIALIZED if(status = 'unfinished', 0, {_NOW})""",
        key="store, writer",
        shard_by="store",
        version="seen_us",
    ),
    "progress_rows": Table(
        f"store String, path String, done Int64, ending Int64, at_us Int64 MATERIALIZED {_NOW}",
        key="store, path",
        shard_by="store",
        version="at_us",
    ),
}


def extra_sql(name: str) -> str:
    """Return SQL on `run_rows` for one of `SPEND_EXTRAS`, with a value for each item of `spend`."""
    values = f"JSONExtract(body, 'spend', '{name}', 'Array({SPEND_EXTRAS[name]})')"
    return f"arrayResize({values}, length(spend))"


def on_cluster(cluster: str | None) -> str:
    """Return the clause that runs a statement on every server of a cluster, if there is one."""
    return f" ON CLUSTER '{cluster}'" if cluster else ""


def statements(database: str, cluster: str | None) -> Iterator[str]:
    """Yield the statements that create the database and any missing table, at version 1.

    The caller must have checked that both names are safe to put in SQL.
    """
    everywhere, comment = on_cluster(cluster), f"COMMENT '{COMMENT.format(version=1)}'"
    yield f"CREATE DATABASE IF NOT EXISTS `{database}`{everywhere}"
    for name, table in TABLES.items():
        local = f"{name}_local" if cluster else name
        create = f"CREATE TABLE IF NOT EXISTS `{database}`.{local}{everywhere} ({table.columns})"
        order = f"ORDER BY ({table.key}) SETTINGS index_granularity = {table.granule}"
        if not cluster:
            yield f"{create} ENGINE ReplacingMergeTree({table.version}) {order} {comment}"
            continue
        keeper = f"'/clickhouse/tables/{{shard}}/{database}/{name}', '{{replica}}'"
        arguments = ", ".join(filter(None, (keeper, table.version)))
        yield f"{create} ENGINE ReplicatedReplacingMergeTree({arguments}) {order}"
        sharding = f"'{cluster}', '{database}', '{local}', cityHash64({table.shard_by})"
        yield f"""CREATE TABLE IF NOT EXISTS `{database}`.{name}{everywhere} AS `{database}`.{local}
                  ENGINE Distributed({sharding}) {comment}"""
