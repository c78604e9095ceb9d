"""Importing a transcript's new lines at the end of a turn, without holding the agent up."""

import os
import select
import time
from collections.abc import Sequence

from afterlog.config.settings import Settings

_PATIENCE_SECONDS = 0.7
"""Codex gives a hook one second at the end of a session."""

_LATE_LOOKS = (0.1, 0.4, 1.5)
"""Agents write a turn's last lines only after its hooks have run."""


def catch_up(settings: Settings, paths: Sequence[str]) -> None:
    """The import runs in a detached process. This returns when it is done, or has taken too long.

    That process returns from here too, once the agent has had time to finish writing.
    """
    done, working = os.pipe()
    if os.fork():
        os.close(working)
        select.select([done], [], [], _PATIENCE_SECONDS)
        return
    os.setsid()
    os.dup2(1, 0)  # the null device: the agent must not wait for these to close
    os.dup2(1, 2)
    seen = _import_if_changed(settings, paths, {})
    os.close(working)
    for pause in _LATE_LOOKS:
        time.sleep(pause)
        seen = _import_if_changed(settings, paths, seen)


def _import_if_changed(
    settings: Settings, paths: Sequence[str], seen: dict[str, int]
) -> dict[str, int]:
    from afterlog.importing.importer import Importer

    sizes = {path: os.path.getsize(path) for path in paths if os.path.exists(path)}
    if sizes and sizes != seen:
        Importer(settings, settings.scope).run(list(sizes))
    return sizes
