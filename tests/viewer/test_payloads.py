"""What Python works out for the viewer."""

import base64
import random
import socket

import pytest
from support import record, span, write
from viewer import scenes

import afterlog
from afterlog.model.records import Usage
from afterlog.web.detail_pane import span_panes
from afterlog.web.display_values import display_value
from afterlog.web.standalone import standalone
from afterlog.web.waterfall import build_waterfall

HOUR = 3600


def drawn(store):
    return build_waterfall(store.trace(), store.catalog)


def test_events_go_among_the_spans_and_failures_count_upward(store, store_path):
    write(store_path, *scenes.fix(), record("log", 1, span=99, data={"message": "lost"}))
    rows = drawn(store).rows
    assert [(row.depth, row.name, row.failures_inside) for row in rows][:8] == [
        (0, "fix the basket", 1), (1, "patch", 1), (2, "chat", 0), (2, "render slot", 0),
        (2, "verify", 1), (3, "browser", 0), (1, "log", 0), (1, "guard.decision", 0),
    ]  # fmt: skip
    assert [row.name for row in rows if row.failure] == ["browser"]


def test_the_first_rows_are_as_they_are_among_all(store, store_path):
    write(store_path, *scenes.fix())
    top, whole = build_waterfall(store.trace(), store.catalog, 3), drawn(store)
    assert (top.rows, top.is_cut, whole.is_cut) == (whole.rows[:3], True, False)


def test_a_row_has_a_cost_only_if_every_call_under_it_has_a_price(store, store_path):
    def call(number, parent, model):
        fields = {"kind": "model", "data": {"model": model}, "usage": Usage(100_000, 0)}
        return span(number, "chat", number, 9, parent=parent, **fields)

    steps = span(1, "all", 0, 9), span(2, "priced", 0, 9, parent=1)
    write(store_path, *steps, call(3, 2, "gpt-4o"), call(4, 2, "gpt-4o"), call(5, 1, "home-made"))
    whole, priced, *_ = drawn(store).rows
    assert (whole.tokens, whole.cost_usd) == (300_000, None)
    assert (priced.tokens, priced.cost_usd) == (200_000, 0.5)


@pytest.mark.parametrize(
    ("kind", "seconds", "idle"),
    [("wait", HOUR, [(10_000, 3_610_000, "1h00m")]), ("wait", 600, []), ("tool", HOUR, [])],
)
def test_only_a_long_stretch_with_no_work_is_idle(store, store_path, kind, seconds, idle):
    work = span(2, "work", 0, 10, parent=1), span(3, "long", 10, 10 + seconds, parent=1, kind=kind)
    write(store_path, span(1, "job", 0, seconds + 20), *work)
    assert drawn(store).idle == idle


def test_an_image_is_known_by_its_bytes():
    text = base64.b64encode(scenes.png()).decode()
    image = {"base64": text, "image": "image/png", "size": len(scenes.png()), "text": None}
    wrapped = {"type": "image", "source": {"type": "base64", "media_type": "x", "data": text}}
    for value in (scenes.png(), text, f"data:image/gif;base64,{text}", wrapped):
        assert display_value(value) == image
    assert display_value({"before": text}) == {"fields": [("before", image)]}
    for words in (f"data:image/svg+xml;base64,{text}", text[:-1], "UklGR" + "A" * 19):
        assert display_value(words) == words
    assert display_value(b"<svg onload=alert(1)>")["image"] is None


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("naïve\r\n\x1b[1m".encode("utf-8-sig"), "naïve\r\n\x1b[1m"),
        ("naïve".encode("utf-16"), "naïve"),
        ("cut in the middle of an é".encode()[:-1], "cut in the middle of an \ufffd"),
        (b"PK\x03\x04\x00 a zip file with a name", None),
        (bytes(range(128, 256)), None),
    ],
)
def test_bytes_are_shown_as_text_if_they_are_text(stored, text):
    assert display_value(stored)["text"] == text


@pytest.mark.parametrize(
    "data",
    [
        {"input": "needle"},
        {"input": {"prompt": "needle"}},
        {"input": [{"role": "user", "content": "hi", "extra": "needle"}]},
        {"input": [{"role": "user", "content": [{"type": "text", "text": "hi", "x": "needle"}]}]},
        {"input": [{"role": "tool", "content": "hi", "tool_call_id": "needle"}]},
        {"input": [{"role": "user", "parts": [{"text": "needle"}]}, 3, None]},
        {"output": {"choices": ["needle"]}, "thinking": "hm"},
        {"thinking": ["needle"]},
        {"tool_calls": [{"function": {"name": "f", "arguments": '{"a": "needle"}'}}]},
        {"tool_calls": [{"name": "f", "args": "needle"}]},
        {"tool_calls": ["needle"]},
    ],
)
def test_a_chat_of_any_shape_loses_nothing(store, store_path, data):
    write(store_path, span(1, "chat", 0, 1, kind="model", data=data))
    trace = store.trace()
    assert "needle" in str(next(span_panes(store, trace, trace.spans))["chat"])


def test_an_export_holds_a_growing_history_and_its_image_once(store):
    picture = scenes.png()[:33] + random.Random(1).randbytes(300_000)
    history = [{"role": "user", "content": [{"type": "image", "data": picture}]}]
    with afterlog.span("talk"):
        for turn in range(30):
            history.append({"role": "user", "content": f"message {turn} " + "x" * 3000})
            with afterlog.span("chat", kind="model", input=history):
                pass
    page = standalone(store)
    assert page.count(base64.b64encode(picture)) == 1
    assert page.count(b"message 0 " + b"x" * 3000) == 1
    assert f'"{socket.gethostname()}"'.encode() not in page


def test_every_public_sample_can_be_drawn(corpus, cli, store):
    cli("import", *(corpus / name for name in ("claude-code", "codex", "gemini-cli", "otlp")))
    runs = store.runs()
    assert len(runs) > 20
    for run in runs:
        trace = store.trace(run.id)
        rows = build_waterfall(trace, store.catalog).rows
        assert sum(1 + len(row.also) for row in rows) == len(trace.spans) + len(trace.events)
        assert rows[0].tokens == run.tokens.total
        assert len(list(span_panes(store, trace, trace.spans))) == len(trace.spans)


def test_a_row_reads_as_it_does_in_the_terminal(store, store_path):
    reply = {"model": "gpt-5", "output": [{"type": "text", "text": "Let me look."}]}
    write(
        store_path,
        span(1, "fix", 0, 9, data={"cwd": "/srv/app"}),
        span(2, "chat", 1, 2, parent=1, kind="model", data=reply),
        span(3, "Read", 2, 3, parent=1, kind="tool", data={"input": {"path": "/srv/app/a.py"}}),
        span(4, "weather", 3, 4, parent=1, kind="tool", data={"city": "Oslo"}),
    )
    _, *rows = drawn(store).rows
    assert [row.argument for row in rows] == ["Let me look.", "a.py", "city=Oslo"]
