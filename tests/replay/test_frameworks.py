"""Agents that are written with a framework, whose own spans report the calls again."""

import asyncio

import openai
import pytest
from integrations import model_server as mock
from integrations.apis import CHAT

import afterlog


def weather(city: str) -> str:
    return "mild"


def pydantic_ai(client: openai.AsyncOpenAI):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
    return asyncio.run(Agent(model, tools=[weather]).run("Hi")).output


def openai_agents(client: openai.AsyncOpenAI):
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool

    model = OpenAIResponsesModel("m", client)
    agent = Agent(name="a", model=model, tools=[function_tool(weather)])
    return asyncio.run(Runner.run(agent, "Hi")).final_output


@pytest.mark.parametrize(
    ("program", "reply"), [(pydantic_ai, mock.chat), (openai_agents, mock.response)]
)
def test_a_replay_has_the_same_steps_and_costs_nothing(record, store, program, reply):
    def job(server):
        return program(CHAT.client(server, sync=False))

    if program is openai_agents:
        pytest.importorskip("openinference", reason="it does not install on Python 3.15")
        pytest.importorskip("agents").set_trace_processors([])  # or it would send its traces out
    with afterlog.instrument(program.__name__.replace("_", "-")):
        server, run = record(job, reply(tool=True), reply() | {"id": "resp_2"})
        with afterlog.replay(run, strict=True) as replay, afterlog.span("job", kind="agent"):
            assert job(server) == mock.TEXT
    assert store.diff(run, replay.run).first_divergence is None
    assert store.run(run).tokens.output == 80 == store.cost().total.tokens.output
