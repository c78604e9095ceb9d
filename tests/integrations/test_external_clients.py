"""The real clients of Gemini and LiteLLM, the `aiohttp` backends, and other tracers beside ours.

pip install google-genai litellm httpx-aiohttp logfire
pip install openinference-instrumentation-openai openinference-instrumentation-anthropic
pytest -m external tests/integrations
"""

import asyncio
import subprocess

import ollama
import pytest
from integrations import model_server as mock
from integrations import other_replies as other
from integrations.apis import (
    KEY,
    QUESTION,
    STREAM,
    SYNC,
    assert_call,
    assert_whole,
    consume,
    only_span,
)
from integrations.model_server import TEXT, Refusal
from support import python, stored_bytes

import afterlog

pytestmark = pytest.mark.external


@pytest.fixture(autouse=True)
def instrumented(instrument, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    instrument()


def gemini_client(server, vertex=False, **options):
    genai = pytest.importorskip("google.genai")
    http_options = {"base_url": server.url, **options}
    return genai.Client(api_key=KEY, vertexai=vertex, http_options=http_options)


@STREAM
@SYNC
@pytest.mark.parametrize("vertex", [False, True])
def test_google_genai(server, store, store_path, sync, stream, vertex):
    server.answers = [other.gemini_events() if stream else other.gemini()]
    client = gemini_client(server, vertex)
    models = client.models if sync else client.aio.models
    generate = models.generate_content_stream if stream else models.generate_content
    reply = consume(lambda: generate(model="gemini-test", contents="Hi"), sync, stream)
    assert "".join(chunk.text or "" for chunk in (reply if stream else [reply])) == TEXT
    assert_call(only_span(store), "gemini", 1045)
    assert KEY.encode() not in stored_bytes(store_path)


@SYNC
def test_google_genai_retries_and_runs_tools(server, store, sync):
    def weather(city: str) -> str:
        """The weather."""
        raise LookupError(f"no {city}")

    server.answers = [Refusal(503), other.gemini(tool=True), other.gemini()]
    client = gemini_client(server, retry_options={"initial_delay": 0.01, "jitter": 0.001})
    generate = (client.models if sync else client.aio.models).generate_content
    with afterlog.span("agent"):
        consume(
            lambda: generate(model="m", contents="Hi", config={"tools": [weather]}), sync, False
        )
    spans = store.trace().spans
    assert [s.kind for s in spans[1:]] == ["model", "attempt", "wait", "attempt", "tool", "model"]
    assert spans[5].data["input"] == other.CITY and spans[5].error.endswith("no Oslo")


LITELLM = {
    "openai/gpt-5-mini": ("chat.completions", 1145, mock.chat(), mock.chat_events()),
    "anthropic/claude-sonnet-4-5": ("messages", 1145, mock.message(), mock.message_events()),
    "gemini/gemini-2.5-flash": ("gemini", 1045, other.gemini(), other.gemini_events()),
    "bedrock/converse/amazon.nova-pro-v1:0": (
        *("converse", 1045, other.converse(), other.converse_stream(other.converse_events())),
    ),
    "ollama_chat/llama": (
        *("ollama.chat", 1045, other.ollama(), other.json_lines(other.ollama_events())),
    ),
}


@STREAM
@SYNC
@pytest.mark.parametrize("model", LITELLM)
def test_litellm(server, store, store_path, model, sync, stream):
    litellm = pytest.importorskip("litellm")
    api, tokens, whole, events = LITELLM[model]
    server.answers = [events if stream else whole]
    options = {"api_base": server.url, "api_key": KEY, "stream": stream}
    options |= {"aws_region_name": "us-east-1"} if api == "converse" else {}
    complete = litellm.completion if sync else litellm.acompletion
    consume(lambda: complete(model, QUESTION, **options), sync, stream)
    assert len(store.runs()) == 1
    assert_call(only_span(store), api, tokens)
    assert KEY.encode() not in stored_bytes(store_path)


def test_embeddings(server, store):
    litellm = pytest.importorskip("litellm")
    server.answers = [
        other.embeddings(),
        {"embeddings": [[0.1], [0.2]], "prompt_eval_count": 7},
        {"embeddings": [{"values": [0.1]}] * 2, "usageMetadata": {"promptTokenCount": 7}},
        {"predictions": [{"embeddings": {"statistics": {"token_count": n}}} for n in (3, 4)]},
    ]
    gemini, vertex = gemini_client(server), gemini_client(server, vertex=True)
    with afterlog.span("index"):
        litellm.embedding("text-embedding-3-small", ["a", "b"], api_base=server.url, api_key=KEY)
        ollama.Client(server.url).embed("m", ["a", "b"])
        gemini.models.embed_content(model="m", contents=["a", "b"])
        vertex.models.embed_content(model="text-embedding-005", contents=["a", "b"])
    calls = [(s.data["input"], s.data["output"], s.usage.input) for s in store.trace().spans[1:]]
    assert calls == [(["a", "b"], "2 vectors", 7)] * 4


@STREAM
def test_the_aiohttp_backend(api, server, store, stream):
    pytest.importorskip("httpx_aiohttp")
    server.answers = [Refusal(429), api.events() if stream else api.whole()]

    async def main():
        async with api.library.DefaultAioHttpClient() as http:
            resource = api.resource(server, sync=False, http_client=http)
            reply = await resource.create(**api.request, stream=stream)
            return [event async for event in reply] if stream else reply

    asyncio.run(main())
    call, *steps = store.trace(content=True).spans
    assert_whole(call)
    assert [step.kind for step in steps] == ["attempt", "wait", "attempt"]


LOGFIRE = (
    "import logfire; logfire.configure(send_to_logfire=False, console=False); "
    "logfire.instrument_openai(); logfire.instrument_anthropic()"
)
OPENINFERENCE = (
    "from openinference.instrumentation.openai import OpenAIInstrumentor; "
    "from openinference.instrumentation.anthropic import AnthropicInstrumentor; "
    "OpenAIInstrumentor().instrument(); AnthropicInstrumentor().instrument()"
)


@pytest.mark.parametrize("ours_first", [True, False])
@pytest.mark.parametrize("ours", ["afterlog.instrument()", "afterlog.instrument('otel')"])
@pytest.mark.parametrize("theirs", [LOGFIRE, OPENINFERENCE], ids=["logfire", "openinference"])
def test_each_call_counts_once_beside_another_tracer(server, store, theirs, ours, ours_first):
    pytest.importorskip("logfire" if theirs is LOGFIRE else "openinference.instrumentation.openai")
    server.answers = [mock.chat(), mock.chat_events(), mock.message(), mock.message_events()]
    code = f"""
        import anthropic, openai
        {f"{ours}; {theirs}" if ours_first else f"{theirs}; {ours}"}
        options = dict(base_url="{server.url}", api_key="none")
        gpt, claude = openai.OpenAI(**options), anthropic.Anthropic(**options)
        with afterlog.span("agent"):
            for api in (gpt.chat.completions, claude.messages):
                for stream in (False, True):
                    list(api.create(model="m", max_tokens=9, messages={QUESTION}, stream=stream))
    """
    done = subprocess.run(python(code), capture_output=True, text=True)
    assert done.returncode == 0 and "afterlog" not in done.stderr, done.stderr
    (run,) = store.runs()
    assert (run.model_calls, run.model_calls_without_usage, run.tokens.total) == (4, 0, 4 * 1145)
