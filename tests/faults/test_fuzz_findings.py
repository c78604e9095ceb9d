"""The fuzzer's targets, on their starting inputs and on each kind of input that once broke one."""

import sys
from importlib import import_module

import msgspec
import pytest
from support import ROOT

from afterlog.formats.agents.jsonc import Document
from afterlog.model.errors import UsageError
from afterlog.model.times import parse_age
from afterlog.storage import content, lines

sys.path.append(str(ROOT / "fuzz"))
TARGETS = import_module("targets").TARGETS
HEAD = b'{"v":1,"ts":"2026-12-01T12:00:00Z","type":"log","id":"1",'


@pytest.fixture(autouse=True)
def at_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "home")


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_takes_its_starting_inputs(name):
    target, seeds = TARGETS[name]
    for seed in seeds:
        target(seed)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("claude", b'"type": "assistant", "uuid": "', rb'"type": "assistant", "uuid": "\ud800'),
        ("codex", b'"2026-12-01T12:00:20', b'"4052-12-01T12:00:20'),
        ("gemini", b'"2026-12-01T12:00:10', b'"9999-12-01T12:00:10'),
        ("vawe", b'"slotS": 12.5', rb'"slotS": "\ud800"'),
        ("vawe", b'"wallS": 8', rb'"wallS": "\ud800"'),
        ("native", b'"kind":', b'"k\xffnd":'),
        ("native", b'"kind":"agent"', b'"novel":1e999'),
        ("store", b'"kind":"agent"', b'"novel":"\xff"'),
        ("store", b'"me"', b"[" * 400 + b"]" * 400),
        ("store", b'"me"', b"[" * 900 + b"]" * 900),
        ("state", b'"until_us":1', b'"other":' + b"[" * 2000),
        ("hook", b'"/shop"', rb'"/\u0000"'),
        ("hook", b'"/shop"', rb'"/\ud800"'),
        ("hook", b'{"llmContent": "ok"}', b"-1"),
    ],
    ids=lambda part: ascii(part)[:30],
)
def test_one_odd_value_breaks_nothing(name, old, new):
    target, seeds = TARGETS[name]
    target(next(seed for seed in seeds if old in seed).replace(old, new))


def test_a_comma_after_nothing_is_not_taken_for_a_trailing_one():
    with pytest.raises(ValueError, match="line 1 column 12"):
        Document('{"hooks": [,]}')


def test_a_record_is_found_behind_a_torn_one_that_is_full_of_lookalikes():
    torn = HEAD + b'"data":{"points":[' + b'{"v":1,"t":2},' * 100
    found, skipped = lines.parse(torn + HEAD + b'"summary":"good"}\n')
    assert ([one.summary for _, one in found], skipped) == (["good"], 1)


def test_a_line_that_is_nested_too_deeply_to_show_is_skipped_and_counted():
    nested = [HEAD + b'"data":{"a":%s}}\n' % (b"[" * n + b"]" * n) for n in (100, 300, 900)]
    found, skipped = lines.parse(b"".join(nested))
    assert (len(found), skipped) == (1, 2)


def test_content_that_doubles_at_each_level_is_resolved_only_so_far(monkeypatch):
    def ref(level):
        return {"$afterlog": "json", "sha256": str(level), "size": 1}

    def fetch(key):
        fetched.append(key)
        return msgspec.json.encode({"value": dict.fromkeys("ab", ref(int(key[5:]) + 1))})

    fetched = []
    monkeypatch.setattr(content, "_MAX_RESOLVED_BYTES", 1_000_000)
    assert content.Resolver(fetch).resolve(ref(0))["b"] == ref(1)
    assert len(fetched) < 1000


def test_a_length_of_time_is_read_without_backtracking():
    assert parse_age("1min 2secs") == 62_000_000
    with pytest.raises(UsageError):
        parse_age("1days" * 100 + "!")
