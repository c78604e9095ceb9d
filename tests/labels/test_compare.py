import json
import random

import pytest
from click.testing import CliRunner
from support import record, run_id, span, write

import afterlog
from afterlog.cli.main import cli
from afterlog.model.errors import UsageError
from afterlog.model.records import Usage


def request(number, version, seconds=1, tokens=1000, error=None, name="ask", **scores):
    """One run. At gpt-4o's price, 1,000 tokens in cost $0.0025."""
    root = {"run": number, "data": {"run_labels": {"prompt": version}}}
    outcome = {"status": "error", "error": error} if error else {}
    call = {"kind": "model", "usage": Usage(tokens, 0), "data": {"model": "gpt-4o"}}
    return [
        *span(1, name, 0, seconds, **root, **outcome),
        *(span(2, "chat", 0, 0.1, run=number, parent=1, **call) if tokens else ()),
        *(
            record("score", 99, number, id=key, data={"name": key, "value": value})
            for key, value in scores.items()
        ),
    ]


def text(*words):
    return CliRunner().invoke(cli, ["compare", *words], catch_exceptions=False).output


def figure(group, measure):
    return next(one for one in group.figures if one.measure == measure)


@pytest.fixture
def versions(store_path):
    """v10 takes twice the tokens of v9, and times out in half of its runs."""
    for n in range(20):
        write(store_path, request(0x100 + n, "v9", 1 + n, 1000 + n, quality=n / 20))
        error = "TimeoutError: no answer" if n % 2 else None
        write(store_path, request(0x200 + n, "v10", 1 + n, 2000 + n, error, quality=n / 20))
    write(store_path, span(1, "unlabelled", 0, 1, run=0x300))


def test_each_group_has_its_figures(store, versions):
    old, new = store.compare("prompt").groups
    assert (old.group, old.runs, old.error_rate, old.tokens) == ("v9", 20, 0, 20_190)
    assert (new.group, new.runs, new.error_rate, new.tokens) == ("v10", 20, 0.5, 40_190)
    assert (new.cost_usd, new.mean_cost_usd) == pytest.approx((0.100475, 0.100475 / 20))
    assert (new.median_ms, new.p95_ms) == pytest.approx((10_500, 19_050))
    assert new.scores == pytest.approx({"quality": 0.475})
    assert (old.causes, new.causes) == ({"timeout": 0}, {"timeout": 0.5})
    assert {one.measure for one in new.figures if not one.could_be_chance} == {
        *("error_rate", "mean_cost_usd", "mean_tokens", "cause")
    }
    tokens = figure(new, "mean_tokens")
    assert (tokens.low, tokens.difference, tokens.high) == pytest.approx(
        (996.2, 1000, 1003.8), 1e-4
    )


def test_the_runs_to_diff_show_the_difference(store, versions):
    old, new = store.compare("prompt").groups
    first, second = map(store.run, new.diff)
    assert old.diff is None
    assert (first.labels["prompt"], first.status) == ("v9", "ok")
    assert (second.labels["prompt"], second.status) == ("v10", "error")


def test_the_runs_to_diff_did_the_same_job(store, store_path):
    for n, name in enumerate("abc", 1):
        write(store_path, request(n, "x", n, name=name), request(n + 3, "y", n, name="cde"[n - 1]))
    assert store.compare("prompt").groups[1].diff == [run_id(3), run_id(4)]


def test_the_table_says_what_could_be_chance(versions):
    lines = {
        line.split("  ")[0]: " ".join(line.split()) for line in text("--by=prompt").split("\n")
    }
    assert lines["error rate"] == "error rate 0.0% 50.0% +50.0% +24.3% to +70.1% higher"
    assert lines["median time"].endswith("could be chance")
    assert lines["p95 time"].endswith("too few runs to tell")
    assert any(line.startswith("Diff first: afterlog diff 1") for line in lines)
    groups = [json.loads(line) for line in text("--by=prompt", "--json").splitlines()]
    assert [(group["group"], group["error_rate"]) for group in groups] == [("v9", 0), ("v10", 0.5)]


def test_a_baseline_a_limit_and_filters(store, versions):
    assert [g.group for g in store.compare("prompt", baseline="v10").groups] == ["v10", "v9"]
    comparison = store.compare("prompt", baseline="v9", limit=1)
    assert ([g.group for g in comparison.groups], comparison.omitted) == (["v9"], 1)
    assert [g.runs for g in store.compare("prompt", where=["quality<0.25"]).groups] == [5, 5]
    assert "No matching run has the label prompt" in text("--by=prompt", "--where=name=unlabelled")
    with pytest.raises(UsageError, match=r"prompt=v11\. Some values: v10, v9"):
        store.compare("prompt", baseline="v11")
    with pytest.raises(UsageError, match=r"a label named 'promt'.* prompt"):
        store.compare("promt")


def test_a_run_with_no_call_is_free_and_a_running_one_is_left_out(store, store_path):
    unpriced = {"kind": "model", "usage": Usage(5), "data": {"run_labels": {"prompt": "a"}}}
    write(store_path, request(1, "a"), request(2, "a", tokens=0))
    write(store_path, span(1, "own model", 0, 1, run=4, **unpriced))
    with (
        afterlog.labels(prompt="a"),
        afterlog.span("running", kind="model", model="gpt-4o") as call,
    ):
        call.usage(input=1000)
        (group,) = store.compare("prompt").groups
    assert (group.runs, group.cost_usd, group.mean_cost_usd) == (4, 0.005, 0.00125)
    assert "No known cost, so left out of it: 1 run." in text("--by=prompt")


def test_symptoms_come_from_a_sample_of_a_large_group(store, store_path, monkeypatch):
    monkeypatch.setattr("afterlog.operations.reading.compare._EXAMINED_IN_ALL", 20)
    failure = {"kind": "tool", "status": "error", "error": "no such file", "parent": 1}
    for n in range(0x100, 0x11E):
        write(store_path, request(n, "ab"[n % 2], 30))
        for step in range(3, 11 if n % 2 else 0):
            write(store_path, span(step, f"tool {step}", step, step + 1, run=n, **failure))
    a, b = store.compare("prompt").groups
    assert (a.runs, a.examined, a.symptoms["error-streak"]) == (15, 10, 0)
    assert (b.symptoms["error-streak"], b.causes) == (1, {"file not found": 1})
    assert "a sample: 20 of the 30 runs" in text("--by=prompt")


def test_equal_groups_differ_about_one_time_in_twenty(store, store_path):
    """Each label splits the same runs at random, so no split has a true difference."""
    rng, splits, records = random.Random(3), [f"split{n}" for n in range(60)], []
    for n in range(0x100, 0x128):
        error = "boom" if rng.random() < 0.3 else None
        size = round(rng.lognormvariate(7, 1))
        run = request(n, "a", rng.lognormvariate(1, 1), size, error, stars=rng.randint(1, 5))
        run[0].data["run_labels"] = {split: rng.choice("ab") for split in splits}
        records += run
    write(store_path, records)
    figures = [one for split in splits for one in store.compare(split).groups[1].figures]
    judged = [not one.could_be_chance for one in figures if one.low is not None]
    assert len(judged) >= 5 * len(splits)
    assert 0.01 <= sum(judged) / len(judged) <= 0.09


def test_a_total_that_misses_a_call_is_marked(versions, store, store_path, monkeypatch):
    write(store_path, span(3, "chat", 0, 0.1, run=0x200, parent=1, kind="model"))
    monkeypatch.setattr("afterlog.operations.reading.compare._EXAMINED_IN_ALL", 0)
    monkeypatch.setattr("afterlog.operations.reading.compare._FEWEST_EXAMINED", 0)
    assert [group.lower_bound for group in store.compare(by="prompt").groups] == [False, True]
    assert "total cost $0.05 $0.10+" in " ".join(text("--by", "prompt").split())
