"""Formats numbers, times and statuses for people to read."""

from afterlog.model.times import SECOND, now, to_datetime
from afterlog.model.units import count, duration, money, plural
from afterlog.render.text import Styled

__all__ = ["age", "count", "duration", "local_time", "money", "plural", "size", "status"]

STATUS_STYLES = {
    "ok": "green",
    "error": "red",
    "cancelled": "yellow",
    "running": "cyan",
    "crashed": "bold red",
    "unfinished": "yellow",
}
# Many themes draw magenta much like red, which is kept for failures.
KIND_STYLES = {"model": "green", "tool": "blue", "command": "blue", "wait": "yellow"}


def status(name: str) -> Styled:
    """Return a status in its colour."""
    return Styled(name, STATUS_STYLES.get(name, ""))


def cost(usd: float | None, lower_bound: bool) -> str:
    """Format US dollars, with a `+` if the true cost may be more, and None as ""."""
    return money(usd) + ("+" if usd is not None and lower_bound else "")


def percent(share: float | None) -> str:
    """Format a share from 0 to 1 as `12%` or `<1%`, and None as ""."""
    if share is None:
        return ""
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def score(value: float) -> str:
    """Format one run's score, with up to six digits."""
    return f"{value:g}"


def size(number: int | None) -> str:
    """Format a number of bytes as `950 B` or `1.2 MB`, and None as `?`."""
    if number is None:
        return "?"
    for scale, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if number >= scale:
            return f"{number / scale:.1f} {unit}"
    return f"{number} B"


def age(instant_us: int) -> str:
    """Format how long ago an instant was, as `5m ago` or `3d ago`."""
    seconds = max(0, now() - instant_us) // SECOND
    for scale, unit in ((365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "m")):
        if seconds >= scale * (2 if unit == "y" else 1):
            return f"{seconds // scale}{unit} ago"
    return f"{seconds}s ago"


def local_time(instant_us: int, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Format an instant in the system's time zone."""
    return to_datetime(instant_us).astimezone().strftime(pattern)
