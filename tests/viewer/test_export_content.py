"""An export without content holds no recorded text, in any format."""

import re

import pytest
from importing.more_transcripts import busy_copilot, busy_opencode, busy_pi, busy_qwen
from importing.transcripts import busy_claude, busy_codex, busy_gemini, save
from support import AFTERLOG
from viewer import sessions

import afterlog
from afterlog.web.standalone import standalone

MARK = "zebra"


def exports(store, run, content):
    """Return the run's text in each format. Of HTML, that is the data, without the viewer."""
    page = standalone(store, run, content=content).decode()
    forms = ("ndjson", "otlp")
    files = (b"".join(store.export(run, format=form, content=content)) for form in forms)
    return [page.partition('id="saved"')[2], *map(bytes.decode, files)]


def test_no_text_of_a_program_is_left_in_names_previews_or_errors(store, cli):
    question = f"Where is my {MARK} order?"
    with afterlog.labels(plan="gold"), afterlog.span(question, kind="agent") as root:
        history = [{"role": "user", "content": f"{MARK} " * 2000}]
        with afterlog.span("chat", kind="model", model="gpt-4o", input=history) as call:
            call.set(output=f"A {MARK} reply", thinking=MARK, tools=[{"name": MARK}])
            call.usage(input=1000, output=10)
        with afterlog.span("write_file", kind="tool", path=f"{MARK}.py", content=MARK) as tool:
            tool.set(output=MARK.encode())
            tool.artifact("draft", MARK)
        with afterlog.span(f"search {MARK}", kind="tool", query=MARK):
            afterlog.event("log", message=MARK)
        with afterlog.span(f"我的{MARK}在哪里"):
            pass
        with pytest.raises(KeyError), afterlog.span("look up", kind="tool"):
            raise KeyError(MARK)
        cli("run", "--", AFTERLOG, MARK, code=2, env=afterlog.environ())
    assert all(MARK in text for text in exports(store, root.run, content=True))
    for text in exports(store, root.run, content=False):
        assert MARK not in text
        assert all(kept in text for kept in ("write_file", "look up", "KeyError", "gold", "gpt-4o"))


@pytest.mark.parametrize(
    "write",
    [
        *(lambda make=make: make().save() for make in (busy_claude, busy_codex, busy_opencode)),
        *(lambda make=make: make().save() for make in (busy_copilot, busy_pi, busy_qwen)),
        lambda: save("session-1.jsonl", busy_gemini()),
    ],
)
def test_no_message_of_a_session_is_left(store, write):
    store.import_files(write())
    run = store.run()
    texts = {run.name}
    for message in store.transcript(all=True).messages:
        is_said = message.kind in ("prompt", "reply", "thinking", "injected")
        texts |= {is_said and message.text, message.result, message.task}
    starts = {re.match(r"[\w ]{,20}", text or "")[0] for text in texts}
    starts = {start for start in starts if " " in start.strip()}
    for whole, bare in zip(*(exports(store, run.id, on) for on in (True, False)), strict=True):
        assert any(start in whole for start in starts)
        assert {start for start in starts if start in bare} == set()


def test_the_command_says_what_it_wrote_and_the_figures_survive(store, cli, tmp_path):
    run = store.run(sessions.save_fix(store, tmp_path))
    said = cli("export", "-o", "whole.ndjson").stderr
    assert "the prompts and replies of 8 model calls" in said and "--no-content" in said
    assert "prompts" not in cli("export", "--no-content", "-o", "bare.ndjson").stderr
    with afterlog.Store(tmp_path / "other") as other:
        other.import_files("bare.ndjson")
        copy = other.run()
        assert not other.search("cent")
    for figure in ("id", "spans", "tokens", "cost_usd", "tool_errors", "duration_ms"):
        assert getattr(copy, figure) == getattr(run, figure)


def test_a_fork_does_not_pay_for_its_parents_calls(store, tmp_path):
    store.import_files(sessions.long_session("parent", 2).save("parent.jsonl"))
    fork = sessions.add_turn(sessions.long_session("fork", 2), 3)
    store.import_files(fork.save("fork.jsonl"))
    runs = store.runs()
    assert sorted(run.model_calls for run in runs) == [2, 4]
    for run in runs:
        (file := tmp_path / "bare.ndjson").write_bytes(
            b"".join(store.export(run.id, content=False))
        )
        with afterlog.Store(tmp_path / run.id) as other:
            other.import_files(file)
            assert other.run().cost_usd == run.cost_usd
