"""`afterlog.replay`: a player behind the HTTP libraries of this process, for a test."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from afterlog.config.settings import Settings
from afterlog.integrations.instrument import Instrumentation
from afterlog.integrations.transports.listener import RESPONDERS
from afterlog.model.errors import ReplayMismatch
from afterlog.model.ids import new_run_id
from afterlog.model.tree import REPLAY_OF
from afterlog.recording.recorder import AMBIENT
from afterlog.recording.traced_calls import STAND_INS
from afterlog.render.text import Block, plain_text
from afterlog.replaying.keys import stand_in_keys
from afterlog.replaying.player import Options, Player
from afterlog.replaying.recording import load_recording
from afterlog.replaying.report import Outcome, end_view, start_view
from afterlog.replaying.tools import Tools


@contextmanager
def replay(
    run_or_file: str | os.PathLike[str],
    /,
    *,
    strict: bool = False,
    live_from: int | None = None,
    model: str | None = None,
    recorded_tools: bool | Collection[str] = False,
    store: str | os.PathLike[str] | None = None,
) -> Iterator[Outcome]:
    """Answer this process's model calls from a recorded run, in a `with` block.

    It needs no network and no key. The program's tools really run, but for `recorded_tools`.

    Args:
        run_or_file: A run's id, prefix or name, or a file that `afterlog export` wrote.
        strict: Whether a changed system prompt, tool list, parameter or tool result is a departure.
        live_from: The number of the first call to send to the model. Calls count from 1.
        model: The model to ask in the live calls, in place of the program's.
        recorded_tools: True to answer each `@traced(kind="tool")` function from the recording, or
            else the names of the traced functions to answer.
        store: The store that has the run. Defaults to the one that is recorded to.

    Yields:
        The outcome so far: the replay's own `run`, the counts `served` and `live`, and `changes`.

    Raises:
        ReplayMismatch: When the block ends, if the program departed from the recording.
        AfterlogError: At once, if the run does not exist or cannot be replayed.
    """
    __tracebackhide__ = True
    settings = Settings.load(store)
    recording = load_recording(run_or_file, settings)
    player = Player(recording, Options(strict, live_from, model), settings.privacy())
    answered = [recorded_tools] if isinstance(recorded_tools, str) else recorded_tools
    running = "Tools that the recording does not answer" if answered else "Tools"
    _print(start_view(recording, live_from, running))
    error: BaseException | None = None
    try:
        with _answering(player, Tools(player, answered)):
            yield player.outcome
    except (Exception, SystemExit) as raised:  # such as the client's own error for a refusal
        error = raised
    outcome = player.finish()
    view = end_view(outcome, "live_from={}")
    if outcome.departure:
        raise ReplayMismatch(plain_text(view).replace("afterlog: ", "")) from error
    _print(view)
    if error:
        raise error


@contextmanager
def _answering(player: Player, tools: Tools) -> Iterator[None]:
    """Install the hooks, and record what happens as one run."""
    keys = stand_in_keys(player.recording.calls, os.environ)
    variables = {} if player.options.live_from else keys
    variables = {name: value for name, value in variables.items() if not os.environ.get(name)}
    if not AMBIENT.current().run:
        variables["AFTERLOG_RUN"] = new_run_id()
    with ExitStack() as undo:
        for name, value in variables.items():
            undo.callback(_restore, name, os.environ.get(name))
            os.environ[name] = value
        player.outcome.run = AMBIENT.current().run or None
        undo.enter_context(AMBIENT.labels(**{REPLAY_OF: player.recording.run.id}))
        undo.enter_context(Instrumentation(AMBIENT))
        RESPONDERS.append(player.answer)
        undo.callback(RESPONDERS.remove, player.answer)
        STAND_INS.append(tools)
        undo.callback(STAND_INS.remove, tools)
        yield


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _print(view: Iterable[Block]) -> None:
    print(plain_text(view), file=sys.stderr)
