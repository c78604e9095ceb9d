"""`@traced` tools in a replay."""

import asyncio
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pydantic
import pytest
from integrations.model_server import ModelServer
from replay.programs import ask, calls, says

import afterlog

world = SimpleNamespace()


@pytest.fixture(autouse=True)
def new_world():
    world.files, world.reads = {"a": "one"}, []


@afterlog.traced(kind="tool")
def read(path):
    world.reads.append(path)
    return world.files[path]


def careful(path):
    try:
        return read(path)
    except KeyError as missing:
        return f"there is no {missing}"


job = partial(ask, prompt="Read", tool=careful)


def test_tools_run_unless_the_recording_answers_them_with_results_and_errors(record, capsys):
    server, run = record(job, calls({"path": "a"}, {"path": "b"}), says("Done"))
    with afterlog.replay(run, strict=True):
        assert "Tools really run" in capsys.readouterr().err
        job(server)
    assert world.reads == [*"abab"]
    world.files = {"b": "two"}
    with afterlog.replay(run, strict=True, recorded_tools=True):
        assert job(server) == "Done"
    assert world.reads == [*"abab"]


def test_a_traced_tool_that_now_raises_departs_however_the_program_words_it(record):
    server, run = record(job, calls({"path": "a"}), says("Done"))
    world.files.clear()
    with pytest.raises(afterlog.ReplayMismatch, match="read now fails"), afterlog.replay(run):
        job(server)


@pytest.mark.parametrize(
    ("path", "told"), [("c", r'no such call of read.\n.*"\[-a-\]\{\+c\+\}"'), ("a", "masked")]
)
def test_a_call_that_was_not_recorded_or_not_whole_does_not_run(record, path, told):
    world.files["a"] = "ghp_" + "r8Kq2Vx7Lm4T" * 3
    _, run = record(job, calls({"path": "a"}), says("Done"))
    with (
        pytest.raises(afterlog.ReplayMismatch, match=told),
        afterlog.replay(run, recorded_tools=True),
    ):
        read(path)
    assert world.reads == ["a"]


@dataclass
class Point:
    x: int


class Place(pydantic.BaseModel):
    name: str


def test_named_functions_give_their_declared_types_and_stand_for_the_calls_inside(record):
    @afterlog.traced
    async def locate(query) -> tuple[Point, Place]:
        return Point(1), Place(name=ask(world.server, query))

    def program(server):
        world.server = server
        return asyncio.run(locate("Where?")), read("a")

    server, run = record(program, says("Oslo"))
    with afterlog.replay(run, recorded_tools=["locate"]) as replay:
        assert program(server) == ((Point(1), Place(name="Oslo")), "one")
    assert replay.served == 0 and world.reads == ["a", "a"]


def test_tools_run_again_once_the_replay_is_live(record):
    _, run = record(job, calls({"path": "a"}), calls({"path": "a"}), says("Done"))
    with ModelServer() as server, afterlog.replay(run, live_from=2, recorded_tools=True):
        server.answers = [calls({"path": "a"}), says("Live")]
        world.reads.clear()
        assert job(server) == "Live" and world.reads == ["a"]
