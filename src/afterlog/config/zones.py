"""Parses the time zone in which days are counted."""

import os
import re
import time
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from afterlog.model.errors import UsageError

_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?(00|15|30|45))?")


def time_zone(text: str | None) -> tuple[str, tzinfo | None]:
    """Parse a zone's name, a UTC offset, or `local` (which None also means).

    Returns:
        A name to display, and the zone. The zone is None if it is the system's and has no name.

    Raises:
        UsageError: The text is not a time zone.
    """
    if text is None or text.strip().lower() == "local":
        return _local_zone()
    name = text.strip()
    if offset := _OFFSET.fullmatch(name.upper()):
        sign, hours, minutes = offset.groups("0")
        zone = timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
        return zone.tzname(None), zone
    if named_zone := _load_zone(name) or _load_zone(_canonical_name(name)):
        return named_zone.key, named_zone
    raise UsageError(
        f"{text!r} is not a time zone. Give a name such as Europe/Berlin or UTC, "
        "or an offset such as +05:30."
    )


def _local_zone() -> tuple[str, tzinfo | None]:
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if os.path.isabs(setting):
        setting = os.path.realpath(setting).partition("zoneinfo/")[2]
    zone = _load_zone(setting)
    return (zone.key, zone) if zone else (time.strftime("%Z (%z)"), None)


def _load_zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _canonical_name(name: str) -> str:
    """Return the known zone that differs from `name` only in case and spaces, or `name`."""
    wanted = name.lower().replace(" ", "_")
    return next((known for known in available_timezones() if known.lower() == wanted), name)
