"""The views `runs`, `spans` and `events`, with the same columns as on a local store."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

from afterlog.index.base import Pricing, QueryContext
from afterlog.index.clickhouse.conditions import (
    CRASHED,
    IS_RUNNING,
    RUNNING,
    SERVER_NOW,
    STATUS,
    QueryParameters,
)
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.schema import extra_sql
from afterlog.index.sql_views import VIEWS
from afterlog.model.records import MAX_COUNT, TOKEN_FIELDS
from afterlog.model.rows import UsageRow
from afterlog.model.times import QUARTER_HOUR
from afterlog.model.totals import PRICE_STEPS
from afterlog.model.tree import SYNTHETIC_ROOT_ID

_rate_values = attrgetter(*TOKEN_FIELDS, "call", "web_search")
_SYNTHETIC_ROOTS = "SELECT id, {} FROM run_rows FINAL WHERE stand_in"
_SOURCES = {
    "runs": "run_rows AS r FINAL",
    # A synthetic root's row is left behind when the real root arrives.
    "spans": f"""span_rows AS r FINAL WHERE r.id != '{SYNTHETIC_ROOT_ID}'
        OR (r.run, r.version) GLOBAL IN ({_SYNTHETIC_ROOTS.format("version")})""",
    "events": """(SELECT run, ts_us, id, type, span, source, scope, line FROM record_rows FINAL
            PREWHERE id != '') AS r
        GLOBAL LEFT JOIN (SELECT id, scope FROM run_rows FINAL) AS whole ON whole.id = r.run
        GLOBAL LEFT JOIN (SELECT run, id, agent, stage, source FROM span_rows FINAL
            WHERE (run, id) GLOBAL IN (SELECT run, span FROM record_rows WHERE id != '')
        ) AS around ON around.run = r.run AND around.id = r.span""",
}


class _Prices:
    """The reader's own prices as SQL arrays: each entry is a rate key's rates from some time on.

    An unknown rate is -1. The arithmetic matches `analysis.cost_rates.charge`.
    """

    def __init__(
        self, engine: Engine, context: QueryContext | Pricing | None, bind: QueryParameters
    ) -> None:
        changes = list(self._rate_changes(engine, context)) if context else []
        self._keys = bind.array([key for key, _, _ in changes], "UInt64")
        self._starts = bind.array([start for _, start, _ in changes], "Int64")
        self._rates = bind.array([rates for _, _, rates in changes], "Array(Float64)")

    def _rate_changes(
        self, engine: Engine, context: QueryContext | Pricing
    ) -> Iterator[tuple[int, int, list[float]]]:
        """Yield (rate key, time, rates) each time that the rates of the stored calls change."""
        query = f"""SELECT DISTINCT {_rate_key("one", "one.context")} AS kind,
                    one.model, one.provider, one.tier, one.at_us, one.context
                    FROM run_rows ARRAY JOIN spend AS one
                    WHERE one.state = 'counted' ORDER BY kind, one.at_us"""
        last = None
        for kind, *key in chain.from_iterable(engine.blocks(query, {})):
            model, provider, tier, at_us, size = key
            rates = context.rates(UsageRow("", "", model, provider, tier, at_us, size, "counted"))
            if (kind, rates) != last:
                last = kind, rates
                yield kind, at_us, [-1.0 if rate is None else rate for rate in _rate_values(rates)]

    def charge(
        self, kind: str, at_us: str, tokens: Sequence[str], calls: str, searches: str
    ) -> tuple[str, str]:
        """Return SQL for the cost in dollars (NULL if unpriced), and for the unpriced tokens."""
        applies = f"(k, t) -> k = {kind} AND t <= {at_us}, {self._keys}, {self._starts}"
        rates = f"arrayResize({self._rates}[arrayLastIndex({applies})], 7, -1.)"
        *usual, written, for_an_hour = tokens
        hour = f"least({for_an_hour}, {written})"
        counts = f"[{', '.join(usual)}, {written} - {hour}, {hour}, 0, 0]"
        unpriced = f"arraySum((n, rate) -> if(rate < 0, n, 0), {counts}, {rates})"
        for_tokens = f"arraySum((n, rate) -> n * greatest(rate, 0) / 1e6, {counts}, {rates})"
        fees = f"{calls} * greatest({rates}[6], 0) + {searches} * greatest({rates}[7], 0)"
        known = f"{fees} > 0 OR arraySum({counts}) > {unpriced}"
        free = f"{unpriced} = 0 AND {rates}[1] >= 0"
        usd = f"if({known} OR {free}, {for_tokens} + {fees}, NULL)"
        return usd, unpriced


def definitions(
    engine: Engine,
    context: QueryContext,
    scopes: Sequence[str],
    priced: bool,
    bind: QueryParameters,
) -> str:
    """Return the WITH clause that defines the views. Costs are computed only if `priced`."""
    prices = _Prices(engine, context if priced else None, bind)
    labels = f"{bind.array(scopes)}, {bind.array(map(context.label, scopes))}"

    def label(key: str) -> dict[str, str]:
        return {"scope": f"transform(toString({key}), {labels}, toString({key}))"}

    special = {
        "runs": _runs(prices) | label("r.scope"),
        "spans": _spans(prices) | label("r.scope"),
        "events": _events() | label("if(r.run = '', r.scope, whole.scope)"),
    }
    views = []
    for view, names in VIEWS.items():
        columns = (f"{special[view].get(name, f'r.{name}')} AS {name}" for name in names)
        views.append(f"{view} AS (SELECT {', '.join(columns)} FROM {_SOURCES[view]})")
    return "WITH " + ",\n".join(views)


def run_columns(engine: Engine, prices: Pricing | None, bind: QueryParameters) -> dict[str, str]:
    """Return SQL on `run_rows AS r` for the computed columns of `runs`. A cost needs `prices`."""
    return _runs(_Prices(engine, prices, bind))


def _runs(prices: _Prices) -> dict[str, str]:
    """Return SQL for each column of `runs` that is not simply a column of `run_rows`."""
    tokens = [f"one.{field}" for field in TOKEN_FIELDS]
    kind = _rate_key("one", "one.context")
    usd, unpriced = prices.charge(kind, "one.at_us", tokens, "one.calls", "searches")
    counted = "arrayFilter(one -> one.state = 'counted', r.spend)"
    searches = (
        f"arrayFilter((_, one) -> one.state = 'counted', {extra_sql('web_searches')}, r.spend)"
    )
    usd = f"arrayMap((one, searches) -> {usd}, {counted}, {searches})"
    end = f"if({IS_RUNNING}, greatest(r.end_us, {SERVER_NOW}), r.end_us)"
    totals = ("spans", "tool_calls", "tool_errors", "tool_cancelled", "model_calls")
    return {
        **{name: _text("r.body", name) for name in ("name", "error", "model", "host")},
        "status": STATUS,
        "day": _day("start"),
        "start": _time("r.start_us"),
        "duration_ms": "if(status IN ('ok', 'error', 'cancelled'), wall_ms, NULL)",
        "wall_ms": f"({end} - r.start_us) / 1000",
        "agents": "ifNull(nullIf(JSONExtractRaw(r.body, 'agents'), ''), '[]')",
        **{name: _object_in_body(name) for name in ("labels", "scores")},
        **{n: f"JSONExtractInt(r.body, '{n}')" for n in (*totals, "model_calls_without_usage")},
        **{
            f"{field}_tokens": f"JSONExtract(r.body, 'tokens', '{field}', 'Nullable(Int64)')"
            for field in TOKEN_FIELDS
        },
        "cost_usd": f"round(arrayReduce('sum', {usd}), 10)",
        "unpriced_tokens": f"arraySum(one -> {unpriced}, {counted})",
    }


def _spans(prices: _Prices) -> dict[str, str]:
    """Return SQL for each column of `spans` that is not simply a column of `span_rows`."""
    tokens = [f"r.tokens[{number}]" for number, _ in enumerate(TOKEN_FIELDS, 1)]
    size = f"{tokens[0]} + {tokens[2]} + {tokens[3]}"
    context = f"arrayLast(step -> step < {size}, {list(PRICE_STEPS)})"
    quarter = f"r.start_us - positiveModulo(r.start_us, {QUARTER_HOUR})"
    given = "JSONExtractRaw(r.data, 'web_searches')"
    searches = f"if(toInt64OrZero({given}) BETWEEN 1 AND {MAX_COUNT}, toInt64OrZero({given}), 0)"
    usd, _ = prices.charge(_rate_key("r", context), quarter, tokens, "1", searches)
    status_cases = [
        f"r.status = 'unfinished' AND (has({writers}, r.writer) "
        f"OR r.id = '{SYNTHETIC_ROOT_ID}' AND "
        f"(r.run, '{name}') GLOBAL IN ({_SYNTHETIC_ROOTS.format(STATUS)})), '{name}'"
        for name, writers in (("running", RUNNING), ("crashed", CRASHED))
    ]
    return {
        "status": f"multiIf({', '.join(status_cases)}, r.status)",
        "day": _day("start"),
        "start": _time("r.start_us"),
        **{
            f"{field}_tokens": f"if(empty(r.tokens), NULL, {count})"
            for field, count in zip(TOKEN_FIELDS, tokens, strict=True)
        },
        "cost_usd": f"if(empty(r.tokens), NULL, round({usd}, 10))",
    }


def _events() -> dict[str, str]:
    """Return SQL for each column of `events` that is not simply a column of `record_rows`."""
    return {
        "ts": _time("r.ts_us"),
        "day": _day("ts"),
        "run": "nullIf(r.run, '')",
        "span": "nullIf(r.span, '')",
        **{tag: f"ifNull({_text('data', tag)}, around.{tag})" for tag in ("agent", "stage")},
        "source": "ifNull(nullIf(r.source, ''), around.source)",
        "summary": _text("r.line", "summary"),
        "data": "if(JSONType(r.line, 'data') = 'Object', JSONExtractRaw(r.line, 'data'), '{}')",
    }


def _rate_key(row: str, context: str) -> str:
    """Return SQL for a hash of what sets a call's rates: model, provider, tier and context size."""
    return f"cityHash64(toString(({row}.model, {row}.provider, {row}.tier, {context})))"


def _text(column: str, field: str) -> str:
    return f"JSONExtract({column}, '{field}', 'Nullable(String)')"


def _object_in_body(name: str) -> str:
    """Return SQL for an object in a run's body. It is NULL until a push has upgraded an old row."""
    text = f"ifNull(nullIf(JSONExtractRaw(r.body, '{name}'), ''), '{{}}')"
    return f"if(JSONHas(r.body, 'rules'), {text}, NULL)"


def _day(time: str) -> str:
    return f"substring({time}, 1, 10)"


def _time(column: str) -> str:
    return f"replaceOne(toString(fromUnixTimestamp64Micro({column}, 'UTC')), ' ', 'T') || 'Z'"
