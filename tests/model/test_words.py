"""Times, ids and the catalog."""

import re
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from afterlog.model.catalog import CATALOG, describe
from afterlog.model.errors import UsageError
from afterlog.model.ids import parse_traceparent
from afterlog.model.times import (
    SECOND,
    format_timestamp,
    now,
    parse_age,
    parse_time,
    parse_timestamp,
)


@given(st.integers(0, 4_000_000_000 * SECOND))
def test_an_instant_has_one_spelling_and_reads_back(instant):
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", format_timestamp(instant))
    assert parse_timestamp(format_timestamp(instant)) == instant


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("2H", 7200), ("1h30m", 5400), ("3 days", 259_200), ("1.5 hours ago", 5400)],
)
def test_ages(text, seconds):
    assert parse_age(text) == seconds * SECOND
    assert parse_time(text) == pytest.approx(now() - seconds * SECOND, abs=60 * SECOND)


@pytest.mark.parametrize(
    "text", ["2027-01-02", "2027/1/2", "2027.01.02 00:00", " 2027-01-02t00:00 "]
)
def test_a_date_is_local_midnight_however_it_is_spelled(text):
    assert parse_time(text) == parse_time(datetime(2027, 1, 2))


def test_days_start_at_midnight():
    midnight = datetime.combine(datetime.now().date(), datetime.min.time())
    assert parse_time("Yesterday") == parse_time(midnight - timedelta(days=1))
    assert parse_time("last week") == parse_time("last-week") == parse_time(midnight - timedelta(7))


@pytest.mark.parametrize("text", ["01/02/2027", "2027-13-01", "soon", "5", ""])
def test_an_unclear_time_is_refused_with_examples(text):
    with pytest.raises(UsageError, match="year first"):
        parse_time(text)


@pytest.mark.parametrize(
    ("template", "valid"),
    [
        ("00-{}-{}-01", True),
        ("01-{}-{}-00-more", True),
        ("00-{}-{}-01-more", False),
        ("ff-{}-{}-01", False),
        ("00-{0}-0000000000000000-01", False),
        ("00-{}-{}", False),
    ],
)
def test_traceparent(template, valid):
    ids = ("a" * 32, "b" * 16)
    assert parse_traceparent(template.format(*ids)) == (ids if valid else None)


def test_every_type_that_afterlog_writes_is_in_the_catalog():
    # In the model APIs, `type` is a field of a provider's message.
    paths = [path for path in (ROOT / "src").rglob("*.py") if "model_apis" not in path.parts]
    source = "\n".join(path.read_text() for path in paths)
    written = set(re.findall(r"""(?:\.event\(|(?<!script )\btype=)\s*"([\w.]+)\"""", source))
    assert "trace.dropped" in written and written <= CATALOG.keys()


@pytest.mark.parametrize("name", CATALOG)
def test_a_display_uses_only_its_own_fields(name):
    entry = CATALOG[name]
    assert set(re.findall(r"\{([\w.]+)\}", entry.display)) <= entry.fields.keys()
    shown = describe(name, {field: f"<{field}>" for field in entry.fields})
    assert all(f"<{field}>" in shown for field in entry.fields)


def test_a_display_leaves_out_what_is_missing_and_keeps_what_is_unknown():
    assert describe("retry", {"round": 2, "extra": [1], "reason": None}) == "round 2 extra=[1]"
    assert describe("mine", {"a": "{b}\n[c]"}) == "a={b} [c]"
