"""Every answer that a store gives, in a form that can be compared between two stores."""

import json
import os
import re

import msgspec

from afterlog.index.sql_views import VIEWS

HOST = os.uname().nodename
_JSON_COLUMNS = ("data", "findings", "artifacts", "agents", "labels", "scores")
_ORDER = {"runs": "id", "spans": "run, id", "events": "ts_us, id"}


def plain(value):
    """In ClickHouse, a run that names no host has the one that pushed it."""

    def without_host(fields):
        return {key: one for key, one in fields.items() if (key, one) != ("host", HOST)}

    # How long a run has been silent can change between two readings.
    text = re.sub(rb"nothing for [\dhmsd.]+", b"nothing for a while", msgspec.json.encode(value))
    return json.loads(text, object_hook=without_host)


def totals(store):
    costs = {by: store.cost(by).as_json() for by in ("day", "model", "scope", "run")}
    return plain({"runs": store.runs(), "scopes": store.scopes(), "costs": costs})


def of_every_run(store):
    """What is read in pages or streamed."""
    every = {"since": "2001-01-01"}
    return plain(
        {
            "runs": list(store.iter_runs()),
            "why": store.why(**every),
            "check": store.check(**every, rules=[{"max_cost": 0.01}, {"no_symptoms": True}]),
            "report": store.report_scope(),
            "sql": list(store.iter_sql("SELECT run, id FROM spans ORDER BY run, id").rows),
        }
    )


def of_run(store, run):
    trace = store.trace(run, content=True)
    return plain(
        {
            "spans": trace.spans,
            "events": trace.events,
            "artifacts": store.artifacts(run),
            "report": store.report(run),
            "why": store.why(run),
        }
    )


def view(store, name, without=()):
    columns = [column for column in VIEWS[name] if column not in ("host", *without)]
    result = store.sql(f"SELECT {', '.join(columns)} FROM {name} ORDER BY {_ORDER[name]}")
    assert result.columns == columns
    return [dict(map(_cell, columns, row)) for row in result.rows]


def _cell(column, value):
    if value is not None and column in _JSON_COLUMNS:
        return column, msgspec.json.decode(value)
    return column, round(value, 8) if isinstance(value, float) else value
