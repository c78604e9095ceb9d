"""Coding agents' hooks: installing them, and recording what they report."""

import os
import sys


def run_quietly(agent: str | None, arrived_us: int, store: str | None = None) -> None:
    """Record the hook payload on standard input, then exit the process.

    An agent reads a hook's output as context, and its failure as a denial. So this prints nothing
    and exits with 0 whatever happens, even if an import fails.

    Args:
        agent: The name of the agent. If it is missing or unknown, it is guessed from the payload.
        arrived_us: When the hook started, in microseconds since the epoch.
        store: The store to write to. Defaults to that of the session's project.
    """
    try:
        debug = os.environ.get("AFTERLOG_DEBUG") == "1"
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (1,) if debug else (1, 2):
            os.dup2(null, fd)
        from afterlog.importing.hooks.receive import receive_from_stdin

        receive_from_stdin(agent, arrived_us, store)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)
