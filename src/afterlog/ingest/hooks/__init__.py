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
        from afterlog.record.command.startup import quick_imports

        with quick_imports():
            import platformdirs  # noqa: F401  (it is needed at once, and loads shutil)

            from afterlog.ingest.hooks.receive import receive
            from afterlog.record.command.agent_environment import restore_for_hook
        restore_for_hook()
        receive(sys.stdin.buffer.read(), agent, arrived_us, store)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)
