"""Pydantic AI, the OpenAI Agents SDK and LangGraph: with their fake models, and a real client."""

import asyncio
import multiprocessing
import os
import signal
import sys

import agents
import openai
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from integrations import model_server as mock
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from opentelemetry.propagate import inject
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as PydanticFake
from pydantic_ai.providers.openai import OpenAIProvider
from support import stored_bytes

import afterlog

USAGE = {"input_tokens": 1105, "output_tokens": 40, "total_tokens": 1145}


@pytest.fixture(autouse=True)
def no_upload():
    agents.set_trace_processors([])


def weather_tool(inside):
    def weather(city: str) -> str:
        """The weather in a city."""
        inside()
        return "sunny"

    return weather


def async_client(server):
    return openai.AsyncOpenAI(base_url=server.url, api_key="none")


def run_pydantic_ai(inside, server=None):
    model = PydanticFake()
    if server:
        server.answers = [mock.chat(tool=True), mock.chat()]
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=async_client(server)))
    asyncio.run(pydantic_ai.Agent(model, tools=[weather_tool(inside)]).run("Hi"))


def run_openai_agents(inside, server=None):
    steps = [[function_call("weather", {"city": "Oslo"}, call_id="1")], [assistant_message("Sun")]]
    model = ScriptedModel(steps, emit_traces=True)
    if server:
        server.answers = [mock.response(tool=True), mock.response()]
        model = agents.OpenAIResponsesModel("m", async_client(server))
    tools = [agents.function_tool(weather_tool(inside))]
    asyncio.run(agents.Runner.run(agents.Agent("guide", model=model, tools=tools), "Hi"))


class OverTheClient(BaseChatModel):
    """A chat model as LangChain's own are built: it calls the client, and reports the usage."""

    url: str
    _llm_type = "mock"

    def _generate(self, messages, stop=None, run_manager=None):
        client = openai.OpenAI(base_url=self.url, api_key="none")
        return self._result(client.chat.completions.create(model="m", messages=[]))

    async def _agenerate(self, messages, stop=None, run_manager=None):
        client = openai.AsyncOpenAI(base_url=self.url, api_key="none")
        return self._result(await client.chat.completions.create(model="m", messages=[]))

    def _stream(self, messages, stop=None, run_manager=None):
        self._generate(messages)
        yield ChatGenerationChunk(message=AIMessageChunk(mock.TEXT, usage_metadata=USAGE))

    def _result(self, reply):
        message = ai_message(bool(reply.choices[0].message.tool_calls))
        return ChatResult(generations=[ChatGeneration(message=message)])


def ai_message(calls_tool):
    calls = [{"name": "weather", "args": {"city": "Oslo"}, "id": "1"}] if calls_tool else []
    return AIMessage("Sun", tool_calls=calls, usage_metadata=USAGE)


def graph(inside, server):
    model = GenericFakeChatModel(messages=iter([ai_message(True), ai_message(False)]))
    if server:
        server.answers = [mock.chat(tool=True), mock.chat()]
        model = OverTheClient(url=server.url)
    builder = StateGraph(MessagesState)
    builder.add_node(
        "think", (lambda state: state["messages"]) | model | (lambda m: {"messages": m})
    )
    builder.add_node("tools", ToolNode([tool(weather_tool(inside))]))
    builder.add_edge(START, "think").add_edge("tools", "think")
    return builder.add_conditional_edges("think", tools_condition).compile()


def run_langgraph(inside, server=None):
    graph(inside, server).invoke({"messages": ["Hi"]})


def run_langgraph_async(inside, server=None):
    asyncio.run(graph(inside, server).ainvoke({"messages": ["Hi"]}))


@pytest.fixture(
    params=[
        ("pydantic-ai", run_pydantic_ai),
        ("openai-agents", run_openai_agents),
        ("langgraph", run_langgraph),
        ("langgraph", run_langgraph_async),
    ],
    ids=lambda pair: pair[1].__name__,
)
def run_agent(request, instrument):
    name, run = request.param
    instrument(name)
    return run


def named(trace, name):
    (span,) = [span for span in trace.spans if span.name == name]
    return span


def test_their_spans_and_ours_are_one_tree(run_agent, store):
    def inside():
        with afterlog.span("look it up"):
            pass
        afterlog.event("annotation", note="in the tool")

    with afterlog.span("task", kind="agent"):
        run_agent(inside)
        afterlog.span("afterwards").end()
    (run,) = store.runs()
    trace = store.trace(content=True)
    assert (run.name, run.status, run.tool_calls) == ("task", "ok", 1)
    # The fake model of the Agents SDK puts no usage on its spans.
    calls = (0, 2) if run_agent is run_openai_agents else (2, 0)
    assert (run.model_calls, run.model_calls_without_usage) == calls
    assert all(span.status == "ok" for span in trace.spans)
    weather = trace.parent(named(trace, "look it up"))
    assert (weather.kind, weather.name) == ("tool", "weather")
    assert weather.data["input"] in ({"city": "Oslo"}, {"city": "a"}, "Oslo")
    assert "sunny" in str(weather.data["output"])
    assert [event.span for event in trace.events] == [weather.id]
    assert trace.parent(named(trace, "afterwards")) is trace.root
    assert len(trace.children(trace.root)) == 2


def test_a_call_seen_at_two_layers_counts_once(run_agent, server, store):
    run_agent(lambda: None, server)
    (run,) = store.runs()
    assert (run.model_calls, run.model_calls_without_usage, run.tokens.total) == (2, 0, 2 * 1145)
    trace = store.trace()
    ours = [span for span in trace.spans if "api" in span.data]
    assert [trace.parent(span).kind for span in ours] == ["model", "model"]


def test_a_kill_leaves_their_spans_crashed(run_agent, store):
    def kill():
        os.kill(os.getpid(), signal.SIGKILL)

    child = multiprocessing.get_context("fork").Process(target=run_agent, args=(kill,))
    child.start()
    child.join()
    trace = store.trace()
    weather = named(trace, "weather")
    assert {span.status for span in (trace.run, weather, *trace.ancestors(weather))} == {"crashed"}
    assert [span.status for span in trace.spans if span.kind == "model"] == ["ok"]


def test_a_tool_that_fails(run_agent, store):
    def fail():
        raise OSError("no signal")

    try:
        run_agent(fail)
    except OSError as error:
        assert str(error) == "no signal"
    weather = named(store.trace(), "weather")
    assert weather.status == "error"
    assert ("redacted" if run_agent is run_openai_agents else "no signal") in weather.error


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("pydantic-ai", run_pydantic_ai),
        ("openai-agents", run_openai_agents),
        ("langchain", run_langgraph),
    ],
)
def test_twice_and_undone(name, run, instrument, store):
    with instrument(name), instrument(name):
        run(lambda: None)
    run(lambda: None)
    assert [recorded.tool_calls for recorded in store.runs()] == [1]


def test_each_way_to_call_a_langchain_model_counts_once(instrument, server, store):
    instrument("langchain")
    server.answers = [mock.chat()]
    model, two = OverTheClient(url=server.url), [[HumanMessage("a")], [HumanMessage("b")]]
    with afterlog.span("task"):
        list(model.stream("a"))
        model.generate(two)
        asyncio.run(model.agenerate(two))
        afterlog.span("afterwards").end()
    trace = store.trace()
    assert trace.run.model_calls == len(server.requests) == 5
    assert trace.parent(named(trace, "afterwards")) is trace.root


def test_a_long_history_is_whole(instrument, store):
    instrument("langchain")
    history = [f"message {number}" for number in range(200)]
    GenericFakeChatModel(messages=iter([ai_message(False)])).invoke(history)
    call = store.trace(content=True).root
    assert [message["content"] for message in call.data["input"]] == history


def test_a_graphs_growing_history_is_stored_once(instrument, store_path):
    instrument("langgraph")
    history = [
        HumanMessage("the first question " * 50, id="first"),
        HumanMessage("x" * 999, id="x"),
    ]
    stored = []
    for turn in range(6):
        history.append(HumanMessage(f"turn {turn} " * 100, id=str(turn)))
        graph(lambda: None, None).invoke({"messages": history})
        stored.append(stored_bytes(store_path).count(b"turn 0 " * 100))
    assert stored[1] == stored[-1]


def test_one_framework_inside_another(instrument, store):
    instrument("langgraph", "pydantic-ai")
    run_langgraph(lambda: run_pydantic_ai(lambda: None))
    trace = store.trace()
    outer, inner = (span for span in trace.spans if span.kind == "tool")
    assert outer in trace.ancestors(inner)
    assert trace.run.model_calls == 4


def test_what_cannot_be_instrumented_is_said_not_raised(monkeypatch, capsys):
    monkeypatch.setattr("afterlog.recording.sink._warned", set())
    monkeypatch.setitem(sys.modules, "openinference.instrumentation.langchain", None)
    afterlog.instrument("langgraph", "crew").undo()
    missing, unknown = capsys.readouterr().err.splitlines()
    assert missing.endswith("openinference-instrumentation-langchain")
    assert "'crew'" in unknown
    assert "pydantic-ai" in unknown


def test_a_frameworks_thread_id_is_the_runs_session(instrument, store):
    instrument("pydantic-ai", "openai-agents", "langgraph")
    asyncio.run(pydantic_ai.Agent(PydanticFake()).run("Hi", conversation_id="chat-1"))
    agent = agents.Agent("guide", model=ScriptedModel([[assistant_message("Sun")]]))
    asyncio.run(agents.Runner.run(agent, "Hi", run_config=agents.RunConfig(group_id="chat-2")))
    graph = StateGraph(MessagesState).add_node("answer", lambda state: state)
    with afterlog.span("request"):
        config = {"configurable": {"thread_id": "chat-3"}}
        graph.add_edge(START, "answer").compile().invoke({"messages": []}, config)
    assert [run.labels["session"] for run in store.runs()] == ["chat-3", "chat-2", "chat-1"]


@pytest.mark.parametrize("run", [run_pydantic_ai, run_openai_agents])
def test_a_tool_inside_a_framework_sends_on_the_runs_id(instrument, run):
    instrument("pydantic-ai", "openai-agents")
    headers = {}
    with afterlog.span("request") as request:
        run(lambda: inject(headers))
    assert headers["traceparent"].split("-")[1] == request.run
