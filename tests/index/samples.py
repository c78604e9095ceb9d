"""A small store, and everything that can be asked of one."""

import shutil

from support import record, span, write

import afterlog
from afterlog.model.records import Usage
from afterlog.model.rows import RunFilter

LONG = "some long text " * 200


def answers(store):
    runs = store.runs()
    traces = [store.trace(run.id, content=True) for run in runs]
    return {
        "runs": runs,
        "traces": [(trace.spans, trace.events) for trace in traces],
        "scopes": store.scopes(),
        "records": list(store.events()),
        "tail": list(store.events(tail=5)),
        "spend": sorted(map(str, store.index.usage(RunFilter()))),
        "report": store.report_scope(),
        "search": store.search("text"),
        "sql": [store.sql(f"SELECT * FROM {v} ORDER BY 1, 2").rows for v in ("spans", "events")],
    }


def fresh_answers(store_path):
    """From a copy of the files alone."""
    copy = store_path.with_name("copy")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store_path, copy, ignore=shutil.ignore_patterns("index.db*"))
    with afterlog.Store(copy) as store:
        return answers(store)


def sample(store_path, run=1, scope="test"):
    write(
        store_path,
        span(1, f"task {run}", run, 9, run=run),
        span(2, "chat", 2, 3, run=run, parent=1, kind="model", usage=Usage(5, 7)),
        span(3, "read 配置", 3, 4, run=run, parent=1, data={"output": f"{LONG} end {run}"}),
        record("note", 5, run=run, span=1, id=f"e{run}", data={"note": "short text"}),
        scope=scope,
    )
    return next((store_path / "traces" / scope).glob("*.ndjson"))


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
