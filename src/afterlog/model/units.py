"""Formats durations, counts and money for people to read."""


def duration(ms: float | None) -> str:
    """Format milliseconds as `12ms`, `1.5s`, `3m07s`, `2h05m` or `3d01h`, and None as `?`."""
    if ms is None:
        return "?"
    if 0 < ms < 0.1:
        return "<0.1ms"
    if ms < 999.5:
        return f"{ms:.1f}ms" if 0 < ms < 9.95 else f"{ms:.0f}ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f}s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d{hours % 24:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def count(number: int | None) -> str:
    """Format a number as `950`, `1.2k` or `3.4M`, and None as ""."""
    if number is None:
        return ""
    for minimum, scale, suffix in ((999.95e6, 1e9, "B"), (999.95e3, 1e6, "M"), (1000, 1e3, "k")):
        if number >= minimum:
            return f"{number / scale:.1f}{suffix}"
    return str(number)


def plural(number: int, noun: str, many: str | None = None) -> str:
    """Format a number with its noun. `many` is the plural, if that isn't the noun plus `s`."""
    return f"{number:,} {noun if number == 1 else many or noun + 's'}"


def money(usd: float | None) -> str:
    """Format US dollars, with four decimals below a cent, and None as ""."""
    if usd is None:
        return ""
    if 0 < usd < 0.01:
        return f"${usd:.4f}" if usd >= 0.00005 else "<$0.0001"
    return f"${usd:,.2f}"
