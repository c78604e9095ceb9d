"""`python -m afterlog` and the `afterlog` command."""

import atexit
import gc
import sys
import time

from afterlog.storage import posix


def main() -> None:
    """Run the command that `sys.argv` names."""
    gc.freeze()  # only modules exist so far, and they are never garbage
    if not posix.SUPPORTED:
        sys.exit(posix.UNSUPPORTED)
    # An agent waits for a hook twice in each tool call, so a hook skips the command line's imports.
    if sys.argv[1:2] == ["hook"] and not any(word.startswith("-") for word in sys.argv[2:]):
        _hook(*sys.argv[2:3])
    elif sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:  # with no options, nothing needs parsing
        from afterlog.cli.wrapping import run

        run(sys.argv[3:])
    else:
        gc.set_threshold(100_000)  # modules and rows leave no garbage, and there are very many
        from afterlog.cli.main import cli
        from afterlog.storage import workers

        workers.allow_forking()
        # Python's last search for cycles, through every module, would be a seventh of a command.
        atexit.register(gc.freeze)
        cli(prog_name="afterlog")


def _hook(agent: str | None = None) -> None:
    arrived_us = time.time_ns() // 1000
    from afterlog.importing.hooks import run_quietly

    run_quietly(agent, arrived_us=arrived_us)


if __name__ == "__main__":
    main()
