"""A captured call and the same call in a transcript: one span, counted once."""

import os
import time
from pathlib import Path

import pytest
from capture.in_process import capturing, model_calls, post
from capture.sessions import HEADERS, PROMPT, record_session, reply, seconds
from importing.transcripts import SESSION, Claude, gemini, gemini_header, save, stamp
from integrations.model_server import TEXT, Refusal

import afterlog

BASE = "ANTHROPIC_BASE_URL"


@pytest.mark.parametrize("indexed_between", [False, True])
@pytest.mark.parametrize("agent", HEADERS)
def test_every_view_has_each_call_once(agent, indexed_between, server, store):
    """OpenCode's transcript has no reply IDs, and its two calls have the same tokens."""
    transcript = record_session(agent, server).save()
    if indexed_between:
        assert store.run().model_calls == 3
    store.import_files(transcript)
    command, session = sorted(store.runs(), key=lambda run: run.name != agent)
    assert (command.model_calls, command.tokens.output, session.model_calls) == (3, 83, 0)
    cost = store.cost().total
    assert (cost.calls, cost.cost_usd) == (3, pytest.approx(command.cost_usd))

    trace = store.trace(session.id)
    assert (trace.run.tokens, trace.run.cost_usd) == (command.tokens, command.cost_usd)
    assert [span.name for span in trace.spans if span.kind == "tool"] == ["weather"]
    title, *calls = model_calls(store, session.id)
    assert [call.usage.output for call in (title, *calls)] == [3, 40, 40]
    for call in calls:
        assert (trace.parent(call).name, call.duplicate) == ("turn", False)
        assert call.data["tools"][0]["name"] == "weather"

    said = [(message.role, message.text) for message in store.transcript(session.id).messages]
    assert [role for role, _ in said] == ["user", "assistant", "tool", "assistant"]
    assert (said[0][1], said[-1][1]) == (PROMPT, TEXT)
    assert "Be terse." in [
        message.text for message in store.transcript(session.id, all=True).messages
    ]
    assert [message.role for message in store.transcript(command.id).messages].count("user") == 1
    for run in (command, session):
        context = store.context(run.id)
        assert (context.cost_usd, len(context.windows)) == (pytest.approx(command.cost_usd), 2)
    for report in (store.report(session.id), store.report_scope()):
        assert sorted(row.calls for row in report.verbs) == [1, 3]


def test_a_session_that_was_imported_first_and_then_resumed_counts_each_call_once(server, store):
    transcript = Claude(cwd=os.getcwd()).user(0, "Hi").reply(1, "msg_old", "Hello", "end_turn")
    store.import_files(transcript.save())
    server.answers = [reply("msg_new")]
    with capturing("claude") as (_, environ):
        transcript.user(seconds(), "Again")
        post(environ[BASE], headers=HEADERS["claude"]).read()
        transcript.reply(seconds(), "msg_new", TEXT, "end_turn", output=40)
    store.import_files(transcript.save())
    assert (store.cost().total.calls, sum(run.model_calls for run in store.runs())) == (2, 2)
    assert store.trace(SESSION).run.tokens.output == 45
    assert ["api" in call.data for call in model_calls(store, SESSION)] == [False, True]


def test_gemini_clis_session_is_the_saved_one_that_holds_its_prompt(server, store):
    """No header names it, and another session in the same folder was written later."""
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 10}
    candidate = {"content": {"role": "model", "parts": [{"text": "Done"}]}, "finishReason": "STOP"}
    server.answers = [
        {"candidates": [candidate], "usageMetadata": usage | {"thoughtsTokenCount": 5}}
    ]
    chats = Path.home() / ".gemini/tmp/project/chats"
    with capturing(GOOGLE_GEMINI_BASE_URL=server.url) as (_, environ):
        time.sleep(0.02)  # a file's time is coarser than the clock
        rows = [gemini_header(startTime=stamp(seconds())), gemini(seconds(), "u", "user", PROMPT)]
        save(chats / "session-1.jsonl", rows)
        save(chats / "session-2.jsonl", [gemini_header("other"), gemini(0, "u", "user", "Hi")])
        body = {"contents": [{"role": "user", "parts": [{"text": PROMPT}]}]}
        path, headers = "/v1beta/models/gemini-2.5-pro:generateContent", {"user-agent": "GeminiCLI"}
        post(environ["GOOGLE_GEMINI_BASE_URL"], path, body, headers).read()
    store.import_files(
        save(chats / "session-1.jsonl", [*rows, gemini(seconds(), "a", "gemini", "Done")])
    )
    (call,) = model_calls(store, SESSION)
    assert (call.data["api"], call.usage.output, store.cost().total.calls) == ("gemini", 15, 1)


def test_a_failed_call_is_one_span_although_it_has_no_id(server, store):
    server.answers = [Refusal(400, "no credit")]
    with capturing("claude") as (_, environ):
        transcript = Claude(cwd=os.getcwd()).user(seconds(), "Hi")
        post(environ[BASE], headers=HEADERS["claude"]).read()
        transcript.reply(seconds(), "x", "API Error", model="<synthetic>", isApiErrorMessage=True)
    store.import_files(transcript.save())
    (call,) = model_calls(store, SESSION)
    assert (call.error, call.data.get("output")) == ("HTTP 400: refused: no credit", None)
    assert store.trace(SESSION).run.model_calls_without_usage == 1


def test_a_compaction_gets_its_tokens_and_the_agents_own_total_is_not_missed(server, store):
    """Claude Code's transcript has no usage for a compaction, but its total includes that."""
    server.answers = [reply("msg_first"), reply("msg_summary")]
    with capturing("claude") as (_, environ):
        transcript = Claude(cwd=os.getcwd()).user(seconds(), "Hi")
        post(environ[BASE], headers=HEADERS["claude"]).read()
        transcript.reply(began := seconds(), "msg_first", TEXT, "end_turn")
        post(environ[BASE], headers=HEADERS["claude"]).read()
        took = {"durationMs": int((seconds() - began) * 1000)}
        transcript.row(seconds(), "system", subtype="compact_boundary", compactMetadata=took)
        transcript.user(seconds(), "We said hello", isCompactSummary=True)
    store.import_files(transcript.note("cost-state", totalCostUSD=store.run().cost_usd).save())
    assert [(call.name, call.usage.output) for call in model_calls(store, SESSION)] == [
        *(("chat", 40), ("compaction", 40))
    ]
    assert not store.trace(SESSION).run.lower_bound
    assert [message.text for message in store.transcript(SESSION).messages] == [
        *("Hi", TEXT, "The conversation was compacted.")
    ]


def test_the_session_fails_if_its_command_did(server, store):
    with capturing("claude") as (_, environ):
        transcript = Claude(cwd=os.getcwd()).user(seconds(), "Hi")
        post(environ[BASE], headers=HEADERS["claude"]).read()
        transcript.reply(seconds(), "msg_1", TEXT, "end_turn")
        afterlog.current().fail("killed by SIGKILL")
    store.import_files(transcript.save())
    assert (store.trace(SESSION).run.status, store.trace(SESSION).run.error) == (
        *("error", "killed by SIGKILL"),
    )


@pytest.mark.parametrize("other", [{}, {"x-claude-code-session-id": "another"}])
def test_a_script_that_does_more_than_one_session_stays_a_run_of_its_own(other, server, store):
    server.answers = [reply("msg_first"), reply("msg_second")]
    with capturing("script") as (_, environ):
        transcript = Claude(cwd=os.getcwd()).user(seconds(), "Hi")
        for headers in (HEADERS["claude"], other):
            post(environ[BASE], headers=headers).read()
    store.import_files(transcript.reply(seconds(), "msg_first", TEXT, "end_turn").save())
    assert [call.duplicate for call in model_calls(store, SESSION)] == [True]
    assert store.cost().total.calls == 2
