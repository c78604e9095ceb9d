"""Fees, terms, stated totals and calls that came twice have the same cost on both engines."""

import pytest
from cost.scenes import HAIKU, OPUS, call, session, stated
from support import write


def test_both_engines_give_the_same_costs(store, store_path, url, team):
    calls = [
        call(2, parent=1, call="a", web_searches=3, inference_geo="us"),
        call(3, 2, parent=1, service_tier="priority"),
        call(4, 3, parent=1, model="gpt-oss:20b", server="localhost"),
        call(5, 4, parent=1, web_searches="7"),
    ]
    write(store_path, session({OPUS: stated(3.13, 3), HAIKU: stated(0.5)}, *calls))
    write(store_path, call(1, -5, run=2, call="a", **{"otel.resource": {"service.name": "x"}}))
    store.push(url)
    assert team.cost().total.cost_usd == pytest.approx(3.13)
    assert (team.cost().total.unrecorded_usd, team.cost().total.web_searches) == (0.5, 3)
    assert team.cost("model").as_json() == store.cost("model").as_json()
    for ours, theirs in zip(store.runs(), team.runs(), strict=True):
        assert ours.as_json() | {"host": None} == theirs.as_json() | {"host": None}
    for view in ("runs", "spans"):
        query = f"SELECT cost_usd FROM {view} WHERE cost_usd IS NOT NULL ORDER BY cost_usd"
        assert list(team.sql(query).rows) == list(store.sql(query).rows)
