"""The `[commands]` that an agent or a person saved, to run again by name."""

from typing import Annotated

from msgspec import Meta, Struct

from afterlog.config.settings import Settings

Line = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$", max_length=30_000)]
Seconds = Annotated[float, Meta(gt=0, le=3600)]

TIMEOUT = 50.0
"""Below the minute after which some agents stop waiting for a tool."""


class Command(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A saved command: a line for `sh` to `run`, its `intent`, and a `timeout` in seconds."""

    run: Line
    intent: str
    timeout: Seconds = TIMEOUT


def commands(settings: Settings) -> dict[str, Command]:
    """Return the user's and the project's saved commands by name. Raises ConfigError."""
    return settings.table("commands", Command)
