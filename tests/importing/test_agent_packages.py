"""An agent is one package and one entry in `PACKAGES`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from afterlog.formats.agents import all_agents
from afterlog.formats.transcript.ids import session_run
from afterlog.importing import registry

PACKAGE = """
from pathlib import Path
from afterlog.formats.agents import Agent

AGENT = Agent(
    name="toy-agent",
    title="Toy",
    transcript_folders=lambda: [Path.home() / ".toy"],
    transcript_suffixes=(".chat",),
    session_variables=("TOY_SESSION",),
)
"""
READER = """
from afterlog.formats.transcript.ids import session_run
from afterlog.formats.agents.toy import AGENT
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.spans import SpanBuilder

def read(source):
    spans = SpanBuilder(source, session_run(AGENT.name, source.path.stem))
    conversation = Conversation(spans, source.state(ConversationState), {"agent": AGENT.name})

    def read_row(row):
        conversation.advance_clock(row["at"])
        conversation.note_trigger(str(row["at"]), row["toy"])
        conversation.begin_turn()
        conversation.end_turn()

    yield RunLocation(1_700_000_000_000_000)
    yield from spans.read_rows(source, dict, read_row)

FORMAT = Format(name=AGENT.title, recognises=lambda path, head: b'"toy"' in head, read=read)
"""
PROGRAM = """
import json, sys
from afterlog.formats import agents

agents.__path__.append(sys.argv[1])
agents.PACKAGES["toy-agent"] = "toy"

import afterlog
from afterlog.importing.hooks import install
from afterlog.recording.command.session import session_of

with afterlog.Store() as store:
    files, run = store.import_files().files, store.run()
linked = session_of({"TOY_SESSION": "s1"})["session_run"]
print(json.dumps([files, run.name, run.id, linked, "toy-agent" in install.agents(None)]))
"""


def test_a_new_agent_is_found_imported_and_linked_to_its_commands(tmp_path):
    (package := tmp_path / "packages" / "toy").mkdir(parents=True)
    (package / "__init__.py").write_text(PACKAGE)
    (package / "reader.py").write_text(READER)
    (folder := Path.home() / ".toy").mkdir()
    (folder / "s1.chat").write_text(json.dumps({"toy": "Say hi", "at": 1_700_000_000_000_000}))
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, package.parent])
    run = session_run("toy-agent", "s1")
    assert json.loads(output) == [{"Toy": 1}, "Say hi", run, run, False]


@pytest.mark.parametrize("agent", all_agents(), ids=lambda agent: agent.name)
def test_each_agent_has_the_modules_that_it_declares(agent):
    assert agent.title in {registry.load_format(key).name for key in registry.MODULES}
    if agent.has_hooks:
        kinds = set(agent.payload_type().events.values())
        assert kinds >= {"prompt", "tool starts", "tool ends", "turn ends"}
        assert agent.hook_settings().file().is_relative_to(Path.home())


def test_the_keys_of_stored_progress_stay_the_same():
    assert {"claude", "codex", "gemini", "native", "otlp"} <= registry.MODULES.keys()
