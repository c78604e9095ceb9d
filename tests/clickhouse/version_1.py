"""A database as the first release left it, and two migrations to try on it.

`version-1/` holds that release's CREATE statements, and the rows that it pushed from the store in
`tests/storage/version-1`. Never generate it again.
"""

import json
import re
from pathlib import Path

import chdb
from clickhouse import answers

from afterlog.index.clickhouse import migrations
from afterlog.index.clickhouse.migrations import Column
from afterlog.index.sql_views import VIEWS

FROZEN = Path(__file__).with_name("version-1")
STORE = Path(__file__).parents[1] / "storage" / "version-1" / "store"

TITLE = Column("run_rows", "title", "String", "JSONExtractString(body, 'name')")
WIDTH = Column("span_rows", "width", "UInt64", "length(name)")
TEST_MIGRATIONS = [*migrations.MIGRATIONS, [TITLE], [WIDTH]]


def without_replication(statement):
    """The embedded engine has no ON CLUSTER and no writable replicas, but has Distributed."""
    return re.sub(r" ON CLUSTER 'team'|Replicated|'/click.*?'{replica}',?", "", statement)


def restore(location, database, statements="tables.sql"):
    """Create the frozen tables and rows, as if this host had pushed them."""
    with chdb.connect(location) as connection:
        for statement in (FROZEN / statements).read_text().split(";\n")[:-1]:
            connection.query(without_replication(statement).replace("frozen", database))
        for line in (FROZEN / "rows.jsonl").read_bytes().splitlines():
            entry = json.loads(line.decode().replace("pushing-host", answers.HOST))
            table, row = entry["table"], json.dumps(entry["row"])
            connection.query(f"INSERT INTO `{database}`.{table} FORMAT JSONEachRow {row}")


def every_answer(store, without_columns=()):
    runs = [answers.of_run(store, run.id) for run in store.runs()]
    for run in runs:
        for span in run["spans"]:
            span.setdefault("status", "unfinished")  # msgspec may leave out a default
    everything = [
        answers.totals(store),
        answers.of_every_run(store),
        runs,
        [answers.view(store, name, without_columns) for name in VIEWS],
        answers.plain(list(store.events(source="*"))),
        answers.plain(store.search("login")),
    ]
    # How long the unfinished run has been silent depends on when the question is asked.
    return json.loads(re.sub(r"recorded nothing for \w+", "is silent", json.dumps(everything)))
