"""Importing a transcript's new lines at the end of a turn, without delaying the agent."""

import os
import select
import time
from collections.abc import Sequence

from afterlog.config.settings import Settings

_MAX_WAIT_SECONDS = 0.7
"""Codex gives a hook one second at the end of a session."""

_RETRY_DELAYS = (0.1, 0.4, 1.5)
"""Agents write a turn's last lines only after its hooks have run."""


def catch_up(settings: Settings, paths: Sequence[str]) -> None:
    """Import transcripts in a detached process, and wait briefly for it to finish.

    The detached process also returns from this function, after a few more imports that pick up the
    lines the agent writes late.
    """
    read_end, write_end = os.pipe()
    if os.fork():
        os.close(write_end)
        select.select([read_end], [], [], _MAX_WAIT_SECONDS)
        return
    os.setsid()
    os.dup2(1, 0)  # the null device: the agent must not wait for these to close
    os.dup2(1, 2)
    last_sizes = _import_if_changed(settings, paths, {})
    os.close(write_end)
    for pause in _RETRY_DELAYS:
        time.sleep(pause)
        last_sizes = _import_if_changed(settings, paths, last_sizes)


def _import_if_changed(
    settings: Settings, paths: Sequence[str], last_sizes: dict[str, int]
) -> dict[str, int]:
    """Import the paths if their sizes have changed, and return the current sizes."""
    from afterlog.importing.importer import Importer  # slow to load, so only after the fork

    sizes = {path: os.path.getsize(path) for path in paths if os.path.exists(path)}
    if sizes and sizes != last_sizes:
        Importer(settings, settings.scope).run(list(sizes))
    return sizes
