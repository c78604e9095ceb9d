"""A run as a conversation."""

import re
import shlex
from typing import Annotated

from afterlog.analysis.conversation import TranscriptMessage, read_conversation
from afterlog.formats.agents import PACKAGES, load_agent
from afterlog.model.errors import NotFoundError
from afterlog.model.ids import short_id
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import Run, Span
from afterlog.model.units import plural
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, RunOrLatest, operation
from afterlog.operations.edited_files import load_edits
from afterlog.operations.traces import find_trace, history_resolver, value_resolver

_SESSION_ID = r"\w[\w.:-]*"


class TranscriptRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None
    turn: Annotated[int | None, Help("Only this turn. The first is 1.", "N", minimum=1)] = None
    prompts: Annotated[bool, Help("Only the person's prompts.")] = False
    sub_agents: Annotated[bool, Help("Also the messages of sub-agents.")] = False
    all: Annotated[
        bool, Help("Everything: sub-agents, thinking, injected text, whole arguments and results.")
    ] = False


class Transcript(JsonStruct):
    """`turns` counts the whole run's. `resume` is the shell command that resumes its session."""

    run: Run
    turns: int
    messages: list[TranscriptMessage]
    resume: str | None
    is_whole: bool = False


@operation
def transcript(context: StoreContext, request: TranscriptRequest) -> Transcript:
    """Read a run as a conversation: prompts, replies, a line for each tool call, edits as diffs.

    In a long run, list the prompts first, and then read one turn.
    """
    trace = find_trace(context, request.run)
    edits = {} if request.prompts else load_edits(context, trace)
    resolvers = value_resolver(context), history_resolver(context)
    messages = read_conversation(trace, *resolvers, edits, whole=request.all)
    turns = messages[-1].turn if messages else 0
    if request.turn is not None and not 1 <= request.turn <= turns:
        run = short_id(trace.run.id)
        raise NotFoundError(
            f"Run {run} has {plural(turns, 'turn')}. See: afterlog transcript {run} --prompts"
        )
    wanted = [
        message
        for message in messages
        if request.turn in (None, message.turn)
        and (message.kind == "prompt" or not request.prompts)
        and (not message.depth or request.sub_agents or request.all)
    ]
    return Transcript(trace.run, turns, wanted, resume_command(trace.root), request.all)


def resume_command(root: Span) -> str | None:
    """Return the command that resumes a session, in the folder where it began.

    An id that could pass for an option, and a folder that cannot be printed, are never offered.
    """
    agent, session, folder = root.label("agent"), root.label("session"), root.label("cwd") or ""
    if not (root.origin and agent in PACKAGES and re.fullmatch(_SESSION_ID, session or "")):
        return None
    command = f"{load_agent(agent).resume} {shlex.quote(session or '')}"
    can_enter = folder.startswith("/") and folder.isprintable()
    return f"cd {shlex.quote(folder)} && {command}" if can_enter else command
