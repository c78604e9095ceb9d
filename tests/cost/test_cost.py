from pathlib import Path

import pytest
from support import T0, record, run_id, span, write

import afterlog
from afterlog.model.errors import UsageError
from afterlog.model.records import UPDATE, Usage
from afterlog.model.rows import Tokens
from afterlog.model.times import SECOND, to_datetime
from afterlog.render.cost import cost_view
from afterlog.render.text import plain_text

HOUR, DAY, MILLION = 3600, 86_400, 1_000_000


def call(number, at=0, model="gpt-5", *, run=1, parent=None, id=None, provider=None, **tokens):
    data = {"model": model, "provider": provider}
    fields = {"kind": "model", "usage": Usage(**tokens) if tokens else None, "data": data}
    return span(number, "chat", at, at + 1, run=run, parent=parent, call=id, **fields)


def text(store, by="day"):
    return plain_text(cost_view(store.cost(by)), 80)


def test_json_has_the_promised_keys_and_real_types(cli, store_path):
    write(store_path, call(1, input=MILLION, output=MILLION), call(2, model="mystery", input=7))
    [row] = cli.json("cost")
    assert (row["day"], row["tz"]) == ("2026-12-01", "UTC")
    assert (row["cost_usd"], row["unpriced_tokens"], row["lower_bound"]) == (11.25, 7, True)
    assert (row["tokens"]["input"], row["tokens"]["output"]) == (MILLION + 7, MILLION)
    [run] = cli.json("runs")
    assert (run["cost_usd"], run["unpriced_tokens"]) == (11.25, 7)


def test_a_message_whose_final_count_comes_later_is_one_call(store, store_path):
    write(store_path, call(1, output=9), record(UPDATE, 0.5, span=1, usage=Usage(output=9)))
    assert store.cost().total.tokens.output == 9
    write(store_path, record(UPDATE, 0.9, span=1, usage=Usage(output=159)))
    total = store.cost().total
    assert (total.calls, total.tokens.output, total.cost_usd) == (1, 159, 0.00159)


@pytest.mark.parametrize("order", [1, -1])
def test_a_replayed_call_counts_once_on_its_true_day(store, store_path, order):
    original = call(1, id="m1", input=MILLION)
    fork = call(1, DAY, run=2, id="m1", input=MILLION) + call(2, DAY + 5, run=2, output=MILLION)
    for records in [original, fork][::order]:
        write(store_path, records)
        cost = store.cost()
    days = [(row.key, row.cost_usd, row.duplicate_tokens) for row in cost.rows]
    assert days == [("2026-12-01", 1.25, 0), ("2026-12-02", 10, MILLION)]
    assert [one.cost_usd for one in store.trace(run_id(2)).spans[1:]] == [None, 10]
    assert "1 call, 1,000,000 tokens, left out" in text(store)


@pytest.mark.parametrize("order", [1, -1])
def test_a_parent_that_repeats_its_grandchildrens_usage_adds_nothing(store, store_path, order):
    parent = span(1, "agent", 0, 9, usage=Usage(output=30), data={"model": "gpt-5"})
    step = span(2, "step", 0, 9, parent=1)
    batches = [parent, step, call(3, parent=2, output=10), call(4, parent=2, output=20)]
    for batch in batches[::order]:
        write(store_path, batch)
        total = store.cost().total
    assert (total.tokens.output, total.cost_usd, total.duplicate_calls) == (30, 0.0003, 1)


def test_what_is_not_known_is_never_zero(store, store_path):
    write(store_path, call(1))
    total = store.cost().total
    assert (total.cost_usd, total.tokens, total.calls_without_usage) == (None, Tokens(), 1)
    assert "1 call without usage" in text(store)
    write(store_path, call(2, model="mystery", input=1200))
    assert store.cost().total.cost_usd is store.run().cost_usd is None
    assert "$" not in text(store)
    write(store_path, call(3, input=MILLION))
    assert "$1.25 plus 1,200 unpriced tokens" in text(store)
    assert "mystery: 1,200 tokens" in text(store)


def test_a_call_whose_final_count_never_came_makes_a_lower_bound(store, store_path):
    write(store_path, call(1, input=MILLION, partial=True))
    assert store.cost().total.partial_calls == 1
    assert "at least $1.25" in text(store)


def test_each_kind_of_cache_write_has_its_own_rate(store, store_path):
    tokens = {"cache_write": 30_000, "cache_write_1h": 10_000}
    write(store_path, call(1, model="claude-haiku-4-5", **tokens))
    assert store.cost().total.cost_usd == pytest.approx(0.02 * 1.25 + 0.01 * 2)


def test_a_one_hour_write_with_no_listed_rate_is_not_given_the_other(store, store_path):
    write(store_path, call(1, cache_write=MILLION + 5, cache_write_1h=5))
    total = store.cost().total
    assert (total.cost_usd, total.unpriced_tokens) == (1.25, 5)


def test_small_calls_do_not_add_up_to_a_dearer_tier(store, store_path):
    small = [call(n, -DAY, "gemini-2.5-pro", input=200_000) for n in (1, 2)]
    write(store_path, *small, call(3, -DAY, "gemini-2.5-pro", input=400_000))
    assert store.cost().total.cost_usd == pytest.approx(0.4 * 1.25 + 0.4 * 2.5)


@pytest.mark.parametrize(
    ("given", "name", "days"),
    [
        ("utc", "UTC", {"2026-12-01": 2}),
        ("asia/kathmandu", "Asia/Kathmandu", {"2026-12-01": 1, "2026-12-02": 1}),
        ("+05:45", "UTC+05:45", {"2026-12-01": 1, "2026-12-02": 1}),
        ("Pacific/Auckland", "Pacific/Auckland", {"2026-12-02": 2}),
    ],
)
def test_days_are_those_of_the_time_zone(store, store_path, given, name, days):
    write(store_path, call(1, 6.25 * HOUR - 1, input=1), call(2, 6.25 * HOUR, input=1))
    cost = store.cost(tz=given)
    assert (cost.tz, {row.key: row.calls for row in cost.rows}) == (name, days)
    assert store.cost(tz=given, since="2026-12-02").total.calls == days.get("2026-12-02", 0)


def test_the_users_own_zone_is_the_default_and_is_named(cli, store_path, monkeypatch):
    write(store_path, call(1, 4 * HOUR, input=1))
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    heading, row, *_ = cli("cost").stdout.splitlines()
    assert heading.startswith("day (Asia/Tokyo)")
    assert row.startswith("2026-12-02")
    monkeypatch.setenv("TZ", "JST-9")
    assert [(r["day"], r["tz"]) for r in cli.json("cost")] == [("2026-12-02", "JST (+0900)")]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../../etc/passwd", "", "Europe", "+05:07"])
def test_an_unknown_zone_is_refused(store, zone):
    with pytest.raises(UsageError, match="not a time zone"):
        store.cost(tz=zone)


def test_a_time_range_is_exact_to_the_call(store, store_path):
    write(store_path, *(call(n + 1, n * 100, input=1) for n in range(30)))
    for since, until in [(100, 300), (101, 301), (0, 900), (450, 2050), (900, 1000)]:
        start, end = (to_datetime(T0 + at * SECOND) for at in (since, until))
        expected = sum(since <= n * 100 < until for n in range(30))
        assert store.cost(since=start, until=end).total.calls == expected


def test_groups_filters_and_limits(store, store_path):
    write(store_path, call(1, input=MILLION), scope="web")
    write(store_path, call(1, DAY, "gpt-5-mini", run=2, output=MILLION), scope="api")
    write(store_path, span(2, "tag", DAY, DAY, run=2, data={"agent": "bot"}), scope="api")
    for by, keys in [
        ("model", ["gpt-5-mini", "gpt-5"]),
        ("scope", ["api", "web"]),
        ("run", [run_id(2), run_id(1)]),
    ]:
        assert [row[by] for row in store.cost(by).json_rows()] == keys
    assert store.cost(scope="web").total.cost_usd == store.cost(run="1").total.cost_usd == 1.25
    assert store.cost(agent="bot").total.cost_usd == 2
    assert store.cost(host="elsewhere").rows == []
    latest = store.cost(limit=1)
    assert ([r.key for r in latest.rows], latest.omitted) == (["2026-12-02"], 1)
    assert latest.total.cost_usd == 3.25


def test_own_rates_replace_listed_ones_and_leave_the_rest(store_path):
    Path("afterlog.toml").write_text("""
        [prices.GPT-5]
        input = 1
        [prices."ollama/*"]
        input = 0
        [prices."house-*"]
        input = 3
        [prices."house-large*"]
        input = 4
    """)
    tokens = {"input": MILLION, "output": MILLION}
    calls = [call(1, **tokens), call(2, model="house-large-2", **tokens)]
    write(store_path, *calls, call(3, model="qwen", provider="ollama", input=5))
    cost = afterlog.Store().cost("model")
    rows = [(row.key, row.cost_usd, row.unpriced_tokens) for row in cost.rows]
    assert rows == [("gpt-5", 11, 0), ("house-large-2", 4, MILLION), ("qwen", 0, 0)]
    assert cost.own_prices == ["gpt-5", "house-large-2", "qwen"]
    Path("afterlog.toml").unlink()
    assert afterlog.Store().cost().total.cost_usd == 11.25


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("[prices.x]\ninptu = 1", "Did you mean `input`"),
        ("[prices.x]\ninput = -1", ">= 0"),
        ("[prices.x]\ninput = nan", "input"),
        ("[prices.gpt-4.1]\ninput = 1", "with the quotes"),
    ],
)
def test_a_mistake_in_the_rates_is_named(store_path, setting, said):
    Path("afterlog.toml").write_text(setting)
    write(store_path, call(1, input=1))
    with pytest.raises(UsageError, match=said):
        afterlog.Store().cost()


def test_an_empty_result_names_the_store_and_does_not_make_it(cli, store_path):
    done = cli("cost")
    assert (done.stdout, str(store_path) in done.stderr, store_path.exists()) == ("", True, False)


def test_a_models_name_stays_text(store, store_path):
    write(store_path, call(1, model="\x1b[2J[bold]\nx", input=1))
    assert text(store, "model").count(r"\x1b[2J[bold] x") == 2


def test_sums_that_are_kept_follow_the_zone_the_prices_and_the_files(store_path):
    def days(**options):
        with afterlog.Store(store_path) as store:
            return [(row.key, row.cost_usd) for row in store.cost(**options).rows]

    write(store_path, call(1, model="a", input=MILLION), call(2, 11 * HOUR, "a", input=MILLION))
    assert days() == days() == [("2026-12-01", None)]
    Path("afterlog.toml").write_text("[prices.a]\ninput = 2.0\n")
    assert days() == [("2026-12-01", 4.0)]
    assert days(tz="+02:00") == [("2026-12-01", 2.0), ("2026-12-02", 2.0)]
    write(store_path, call(1, model="a", run=2, input=MILLION), scope="other")
    assert (days(), days(scope="other")) == ([("2026-12-01", 6.0)], [("2026-12-01", 2.0)])
