"""Real frameworks and clients, against a mock model that gives fresh ids as a real one does."""

import asyncio
import json
import secrets
from itertools import pairwise

import agents
import openai
import pydantic_ai
import pytest
from integrations import model_server as mock
from integrations.conftest import instrument, server  # noqa: F401
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from afterlog.render.show import show
from afterlog.render.text import plain_text
from afterlog.web.waterfall import build_waterfall


async def pydantic_agent(url, weather, temperature):
    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
        model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
        settings = {"temperature": temperature}
        await pydantic_ai.Agent(model, tools=[weather], model_settings=settings).run("Hi")


async def openai_agent(url, weather, temperature):
    async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
        model, tools = agents.OpenAIResponsesModel("m", client), [agents.function_tool(weather)]
        settings = agents.ModelSettings(temperature=temperature)
        agent = agents.Agent("guide", model=model, tools=tools, model_settings=settings)
        await agents.Runner.run(agent, "Hi")


class Chat(BaseChatModel):
    client: openai.OpenAI
    request: dict
    _llm_type = "mock"

    def _generate(self, messages, stop=None, run_manager=None):
        sent = convert_to_openai_messages(messages)
        reply = self.client.chat.completions.create(model="m", messages=sent, **self.request)
        said = reply.choices[0].message
        calls = [
            {"name": call.function.name, "args": json.loads(call.function.arguments), "id": call.id}
            for call in said.tool_calls or ()
        ]
        message = AIMessage(said.content, tool_calls=calls, response_metadata={"id": reply.id})
        return ChatResult(generations=[ChatGeneration(message=message)])


async def langgraph_agent(url, weather, temperature):
    request = {"temperature": temperature, "tools": [convert_to_openai_tool(weather)]}
    model = Chat(client=openai.OpenAI(base_url=url, api_key="none"), request=request)
    graph = StateGraph(MessagesState)
    graph.add_node("think", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode([tool(weather)]))
    graph.add_edge(START, "think").add_edge("tools", "think")
    graph.add_conditional_edges("think", tools_condition).compile().invoke({"messages": ["Hi"]})


def with_fresh_ids(answer, city):
    text = json.dumps(answer).replace("Oslo", city)
    for prefix in ("call_", "chatcmpl-", "fc_", "msg_", "resp_"):
        text = text.replace(f"{prefix}1", prefix + secrets.token_hex(12))
    return json.loads(text)


@pytest.fixture(
    params=[
        ("langgraph", langgraph_agent, mock.chat),
        ("pydantic-ai", pydantic_agent, mock.chat),
        ("openai-agents", openai_agent, mock.response),
    ],
    ids=lambda param: param[0],
)
def record(request, instrument, server, store):  # noqa: F811
    """Runs an agent that calls one tool a number of times, and returns the run's id."""
    name, agent, reply = request.param
    agents.set_trace_processors([])
    instrument(name)

    def run(calls=1, temperature=0.2, about="town", city="Oslo", result="sunny", answer="approved"):
        def weather(city: str) -> str:
            return result

        weather.__doc__ = f"The weather in a {about}."
        answers = [*[reply("", tool=True)] * calls, reply(f"The trip is {answer}.")]
        server.answers = [with_fresh_ids(one, city) for one in answers]
        asyncio.run(agent(server.url, weather, temperature))
        return store.run().id

    return run


def test_identical_calls_are_a_loop_and_two_such_runs_do_not_diverge(record, store):
    first, second = record(calls=6), record(calls=6)
    [loop] = store.why(second).symptoms
    assert (loop.symptom, len(loop.spans)) == ("loop", 6)
    diff = store.diff(first, second)
    assert diff.first_divergence is None
    assert {change for step in diff.steps for change in step.changes} <= {"time"}
    assert sum(step.kind == "model" for step in diff.steps) == 7


def test_each_real_change_is_the_first_divergence_with_its_words(record, store):
    usual = record()
    for changed, kind, change, words in [
        ({"temperature": 0.7}, "model", "parameters", ["0.2", "0.7"]),
        ({"about": "village"}, "model", "tools", ["town", "village"]),
        ({"city": "Rome"}, "model", "output", ["Oslo", "Rome"]),
        ({"result": "rainy"}, "tool", "output", ["sunny", "rainy"]),
        ({"answer": "DENIED"}, "model", "output", ["approved", "DENIED"]),
    ]:
        diff = store.diff(usual, record(**changed))
        step = diff.steps[diff.first_divergence]
        difference = next(one for one in step.differences if one.change == change)
        assert step.kind == kind
        assert [piece.text for piece in difference.words if piece.op != " "] == words


def test_show_has_one_row_for_a_call_with_its_tools_and_their_results(record, store):
    trace = store.trace(record())
    lines = plain_text(show(trace, width=100), 100).splitlines()
    asked, answered = (line for line in lines if "├ chat" in line or "└ chat" in line)
    assert "chat → weather" in asked
    assert "“The trip is approved.”" in answered
    assert sum("weather Oslo → sunny" in line for line in lines) == 1
    rows = build_waterfall(trace, store.catalog).rows
    calls = [row for row in rows if row.kind == "model"]
    assert [row.result for row in calls] == ["weather", None]
    reported = [span.id for span in trace.spans if span.kind == "model"]
    assert sorted(one for row in calls for one in (row.id, *row.also)) == sorted(reported)
    assert all(after.depth <= before.depth + 1 for before, after in pairwise(rows))
