"""Coding agents' hooks: installing them, and recording what they report."""

import os
import sys


def run_quietly(agent: str | None, arrived_us: int, store: str | None = None) -> None:
    """Record the payload on stdin, and end the process.

    An agent reads a hook's output as context and its failure as a denial, so whatever happens,
    even to the imports, there is no output and the exit code is 0.
    """
    try:
        debug = os.environ.get("AFTERLOG_DEBUG") == "1"
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (1,) if debug else (1, 2):
            os.dup2(null, fd)
        from afterlog.importing.hooks.receive import receive
        from afterlog.recording.command.agent_environment import restore_for_hook

        restore_for_hook()
        receive(_read_payload(), agent, arrived_us, store)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def _read_payload() -> bytes:
    """One that is too large is still read to its end, or the agent's write would fail."""
    from afterlog.model.limits import LONGEST_JSON, TooLargeError

    payload = sys.stdin.buffer.read(LONGEST_JSON)
    if not sys.stdin.buffer.read(1):
        return payload
    while sys.stdin.buffer.read(1024 * 1024):
        pass
    raise TooLargeError("The payload is over 256 MiB.")
