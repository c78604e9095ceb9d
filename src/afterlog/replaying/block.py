"""`afterlog.replay`: a player behind the HTTP libraries of this process, for a test."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from afterlog.config.settings import Settings
from afterlog.formats.model_apis.answer import Answer
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.integrations.instrument import Instrumentation
from afterlog.integrations.transports.listener import RESPONDERS
from afterlog.model.errors import ReplayMismatch
from afterlog.model.ids import new_span_id, short_id
from afterlog.model.tree import REPLAY_OF
from afterlog.recording.context import CURRENT, current_span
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
        store: The store that has the run, and gets the replay. Defaults to the usual one.

    Yields:
        The outcome so far: the replay's own `run`, the counts `served` and `live`, and `changes`.

    Raises:
        ReplayMismatch: When the block ends, if the program departed from the recording.
        AfterlogError: At once, if the run does not exist or cannot be replayed.
    """
    __tracebackhide__ = True
    settings = Settings.load(store)
    recording = load_recording(run_or_file, settings)
    folder = recording.folder(of_command=False)
    player = Player(recording, Options(strict, live_from, model), settings.privacy(), folder)
    answered = [recorded_tools] if isinstance(recorded_tools, str) else recorded_tools
    running = "Tools that the recording does not answer" if answered else "Tools"
    _print(start_view(recording, folder, live_from, running))
    error: BaseException | None = None
    try:
        with _answering(player, Tools(player, answered), settings):
            yield player.outcome
    except (Exception, SystemExit) as raised:  # such as the client's own error for a refusal
        error = raised
    outcome = player.finish()
    view = end_view(outcome, "live_from={}")
    if outcome.departure:
        raise ReplayMismatch(re.sub("(?m)^afterlog: ", "", plain_text(view))) from error
    _print(view)
    if error:
        raise error


@contextmanager
def _answering(player: Player, tools: Tools, settings: Settings) -> Iterator[None]:
    """Install the hooks and the stand-in keys."""

    def answer(request: ModelRequest) -> Answer | ModelRequest:
        player.outcome.run = player.outcome.run or AMBIENT.current().run or None
        return player.answer(request)

    with ExitStack() as undo:
        if not player.options.live_from:
            _set_variables(stand_in_keys(player.recording.calls, os.environ), undo)
        _begin_run(player.recording.run.id, settings, undo)
        undo.enter_context(Instrumentation(AMBIENT))
        RESPONDERS.append(answer)
        undo.callback(RESPONDERS.remove, answer)
        STAND_INS.append(tools)
        undo.callback(STAND_INS.remove, tools)
        yield


def _begin_run(original: str, settings: Settings, undo: ExitStack) -> None:
    """Have all that is recorded go to a new run, unless the program has chosen another one.

    No span is opened, so that the replay's tree has the same root as the original's.
    """
    is_chosen = current_span() or os.environ.get("AFTERLOG_RUN")
    if not is_chosen or AMBIENT.current().run == original:
        undo.callback(CURRENT.reset, CURRENT.set(None))
        labels = ",".join(map("=".join, (settings.labels | {REPLAY_OF: original}).items()))
        name = f"replay of {short_id(original)} ({new_span_id()})"
        run = {"AFTERLOG_RUN": name, "AFTERLOG_LABELS": labels}
        _set_variables(run | {"AFTERLOG_DIR": str(settings.store)}, undo)


def _set_variables(variables: Mapping[str, str], undo: ExitStack) -> None:
    for name, value in variables.items():
        undo.callback(_restore, name, os.environ.get(name))
        os.environ[name] = value


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _print(view: Iterable[Block]) -> None:
    print(plain_text(view), file=sys.stderr)
