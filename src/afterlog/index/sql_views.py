"""The columns of the views that users query. They are the same on every engine."""

from afterlog.model.records import TOKEN_FIELDS

_TOKENS = tuple(f"{field}_tokens" for field in TOKEN_FIELDS)

VIEWS = {
    "runs": (
        *("id", "name", "scope", "status", "start", "start_us", "day", "duration_ms", "wall_ms"),
        *("error", "model", "agents", "host", "spans", "tool_calls", "tool_errors"),
        *("tool_cancelled", "model_calls", "model_calls_without_usage"),
        *(*_TOKENS, "cost_usd", "unpriced_tokens", "labels", "scores"),
    ),
    "spans": (
        *("run", "id", "parent", "scope", "kind", "name", "status", "start", "start_us", "day"),
        *("duration_ms", "error", "depth", "agent", "stage", "source", "attempt", "model"),
        *("duplicate", *_TOKENS, "cost_usd", "findings", "artifacts", "data"),
    ),
    "events": (
        *("id", "ts", "ts_us", "day", "type", "run", "span", "scope", "agent", "stage", "source"),
        *("summary", "data"),
    ),
}
