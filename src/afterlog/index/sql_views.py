"""The views that a query sees: `runs`, `spans` and `events`."""

import re
from collections.abc import Iterator

from afterlog.model.records import TOKEN_FIELDS

_RUN_TOTALS = (
    *("spans", "tool_calls", "tool_errors", "tool_cancelled"),
    *("model_calls", "model_calls_without_usage"),
)
_SHARED = {
    ("span_days", "in_day"): {"run", "scope", "day"},
    ("span_shapes", "shape"): {
        *("kind", "name", "status", "model", "agent", "stage", "source", "duplicate")
    },
}
_RUN_BY_RUN = """span_days CROSS JOIN span_rows s ON in_day = span_days.number
                 CROSS JOIN span_shapes t ON t.number = shape"""
# The odds tell SQLite that a day of a run is a few hundred rows, and not a 64th of them all.
_SIDE_BY_SIDE = "likelihood(s.rowid >= first_row, 0.02) AND likelihood(s.rowid <= last_row, 0.02)"
_FEW_ROWS = re.compile(r"(?i)\blimit\s+\d{1,3}\b")


def time_of(column: str) -> str:
    seconds = f"replace(datetime({column} / 1000000, 'unixepoch'), ' ', 'T')"
    return f"{seconds} || printf('.%06dZ', {column} % 1000000)"


def _day(column: str) -> str:
    return f"date({column} / 1000000, 'unixepoch')"


def _if(test: str, then: str, otherwise: str) -> str:
    """SQLite's own `iif` needs version 3.32."""
    return f"CASE WHEN {test} THEN {then} ELSE {otherwise} END"


def _body(path: str) -> str:
    return f"json_extract(body, '$.{path}')"


def _of_span(column: str) -> str:
    return f"(SELECT t.{column} FROM {_RUN_BY_RUN} WHERE span_days.run = e.run AND s.id = e.span)"


def _same(*columns: str) -> dict[str, str]:
    return {column: column for column in columns}


VIEWS = {
    "runs": {
        "id": "id",
        "name": _body("name"),
        "scope": "scope_label(scope)",
        "status": _if("open", "run_field(id, 'status')", "status"),
        "start": time_of("start_us"),
        "start_us": "start_us",
        "day": _day("start_us"),
        "duration_ms": """CASE WHEN open THEN run_field(id, 'duration_ms')
                          WHEN status <> 'unfinished' THEN (end_us - start_us) / 1000.0 END""",
        "wall_ms": _if("open", "run_field(id, 'wall_ms')", "(end_us - start_us) / 1000.0"),
        "error": _body("error"),
        "model": _body("model"),
        "agents": f"ifnull({_body('agents')}, '[]')",
        "host": _body("host"),
        **{total: f"ifnull({_body(total)}, 0)" for total in _RUN_TOTALS},
        **{f"{count}_tokens": _body(f"tokens.{count}") for count in TOKEN_FIELDS},
        "cost_usd": _if("spend = ''", "NULL", "run_field(id, 'cost_usd')"),
        "unpriced_tokens": _if("spend = ''", "0", "run_field(id, 'unpriced_tokens')"),
    },
    "spans": {
        **_same("run", "id", "parent", "scope", "kind", "name", "status"),
        "start": time_of("start_us"),
        **_same("start_us", "day", "duration_ms"),
        "error": _if("error", "(SELECT message FROM span_errors WHERE number = error)", "NULL"),
        **_same("depth", "agent", "stage", "source", "attempt", "model", "duplicate"),
        **{f"{count}_tokens": count for count in TOKEN_FIELDS},
        **_same("cost_usd", "findings"),
        "artifacts": "ifnull(artifacts, '[]')",
        "data": "span_data((SELECT run FROM span_days WHERE number = in_day), id)",
    },
    "events": {
        "id": "id",
        "ts": time_of("ts_us"),
        "ts_us": "ts_us",
        "day": _day("ts_us"),
        **_same("type", "run", "span"),
        "scope": "scope_label(ifnull(scope, (SELECT scope FROM run_rows r WHERE r.id = e.run)))",
        "agent": f"ifnull(json_extract(data, '$.agent'), {_of_span('agent')})",
        "stage": f"ifnull(json_extract(data, '$.stage'), {_of_span('stage')})",
        "source": f"ifnull(source, {_of_span('source')})",
        **_same("summary", "data"),
    },
}


def definitions(query: str) -> Iterator[str]:
    """The statements that make the views. The query bears on their speed, never on their rows.

    A table that is joined can lead the walk, but is looked up for every span. One that only
    supplies values is better looked up for just the rows that come out.
    """
    spans, source, steering = dict(VIEWS["spans"]), "span_rows s", _steering_words(query)
    for (table, key), columns in _SHARED.items():
        if columns & steering or "natural" in steering:
            source += f" JOIN {table} ON {table}.number = {key}"
        else:
            spans |= {
                name: f"(SELECT {name} FROM {table} WHERE number = {key})" for name in columns
            }
    if "data" in steering or (_may_read("data", query) and not _FEW_ROWS.search(query)):
        spans, source = VIEWS["spans"], _RUN_BY_RUN  # `data` is loaded a run at a time
    if "span_days" in source and not may_look_up(query):  # a join must not scan a day for each row
        source += f" WHERE {_SIDE_BY_SIDE}"
    yield _view("runs", VIEWS["runs"], "run_rows")
    yield _view("spans", spans, source)
    yield _view("events", VIEWS["events"], "event_rows e")


def may_inherit(query: str) -> bool:
    """Whether a query on events may read what they take from their spans."""
    return _may_read("agent|stage|source", query)


def may_look_up(query: str) -> bool:
    """Whether a query may join spans to something, and so look each one up by its id."""
    return len(re.findall(r"(?i)\b(spans|events|recursive)\b(?!\.)", query)) > 1


def _may_read(columns: str, query: str) -> bool:
    """By name, by a natural join, or by a `*` that ends a column and so is no product."""
    return bool(re.search(rf"(?i){columns}|natural|\*\s*(,|from|--|/)", query))


def _steering_words(query: str) -> set[str]:
    """Those that may choose, group or order rows."""
    words = re.findall(r"\w+", query.lower())
    if "from" in words and "group" not in words and "distinct" not in words:
        return set(words[words.index("from") :])
    return set(words)


def _view(name: str, columns: dict[str, str], source: str) -> str:
    listed = ", ".join(f"{expression} AS {column}" for column, expression in columns.items())
    return f"CREATE TEMP VIEW {name} AS SELECT {listed} FROM {source}"
