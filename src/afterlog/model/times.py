"""Instants. In memory they are microseconds since 1970; in files and JSON, UTC text."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from afterlog.model.errors import UsageError

SECOND = 1_000_000
QUARTER_HOUR = 900 * SECOND
DAY = 86_400 * SECOND
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_INSTANT = 253_402_000_000 * SECOND  # a few days short of the last date that Python can spell
_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 7 * 86_400),
    **dict.fromkeys(("mo", "month"), 30 * 86_400),
    **dict.fromkeys(("y", "year"), 365 * 86_400),
}
_AMOUNT = r"(?>(\d{1,12}(?:\.\d+)?)\s*([a-z]+?)s?(?![a-z])\s*)"
_DAYS_BACK = {"today": 0, "yesterday": 1, "last-week": 7}
_MONTHS_BACK = {"this-month": 0, "last-month": 1}

THREE_DIGITS = [str(number)[1:] for number in range(1000, 2000)]

_cached_second = (0, "1970-01-01T00:00:00.")


def now() -> int:
    """Return the current time in microseconds since 1970."""
    return time.time_ns() // 1000


def format_timestamp(instant: int) -> str:
    """Format an instant as a record's `ts`: `2027-01-02T08:45:01.120000Z`.

    The text up to the second is cached, since every record needs this.
    """
    global _cached_second
    began, prefix = _cached_second
    micros = instant - began
    if not 0 <= micros < 1_000_000:
        micros = instant % SECOND
        prefix = time.strftime(
            "%Y-%m-%dT%H:%M:%S.", time.gmtime(min(max(instant, 0), _MAX_INSTANT) // SECOND)
        )
        _cached_second = instant - micros, prefix
    return f"{prefix}{THREE_DIGITS[micros // 1000]}{THREE_DIGITS[micros % 1000]}Z"


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(instant, 0), _MAX_INSTANT))


def from_datetime(moment: datetime) -> int:
    """Return a datetime as an instant. One with no zone is taken to be local."""
    return round(moment.timestamp() * SECOND)


def parse_timestamp(text: str) -> int:
    """Parse an ISO 8601 time, which is UTC unless it names a zone. Raises ValueError."""
    moment = datetime.fromisoformat(text.upper())
    return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def parse_age(text: str) -> int:
    """Parse a length of time such as `90s`, `1h30m` or `30 days` into microseconds."""
    words = text.strip().lower().removesuffix("ago")
    amounts = re.findall(_AMOUNT, words) if re.fullmatch(f"(?:{_AMOUNT})+", words) else []
    if not amounts or "ms" in words or any(unit not in _UNITS for _, unit in amounts):
        raise UsageError(f"{text!r} is not a length of time. Try 90s, 15m, 2h, 30d or 8w.")
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in amounts)
    return min(round(seconds * SECOND), _MAX_INSTANT)


def parse_time(when: str | datetime, zone: tzinfo | None = None) -> int:
    """Parse a time such as `2h`, `yesterday`, a local date or a month into an instant.

    A day or a month stands for its start.
    """
    if isinstance(when, datetime):
        return from_datetime(when)
    if (word := _as_word(when)) == "now":
        return now()
    if word in _DAYS_BACK:
        midnight = datetime.now(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        return from_datetime(midnight - timedelta(days=_DAYS_BACK[word]))
    try:
        if months := _parse_month(when, zone):
            return _month_start(months, zone)
        if date := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([T ].*)?", when.strip().upper()):
            year, month, day, clock = date.groups("")
            moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{clock}")
            return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))
        return max(0, now() - parse_age(when))
    except (ValueError, OverflowError, UsageError):
        raise UsageError(
            f"{when!r} is not a time. Try 2h, 3d, today, yesterday, last-week, last-month, "
            "or a date with the year first, such as 2026-12, 2027-01-02 or 2027-01-02T08:45."
        ) from None


def parse_range(
    since: str | datetime | None, until: str | datetime | None, zone: tzinfo | None = None
) -> tuple[int | None, int | None]:
    """Parse the two ends of a time range. One month as both ends stands for all of that month."""
    since_us, until_us = (None if end is None else parse_time(end, zone) for end in (since, until))
    if since_us == until_us and isinstance(until, str) and (month := _parse_month(until, zone)):
        until_us = _month_start(month + 1, zone)
    return since_us, until_us


def midnights_between(start_us: int, end_us: int, zone: tzinfo | None) -> list[int]:
    """Return the start of each day that begins after one instant and before another."""
    first, last = (to_datetime(at).astimezone(zone).toordinal() for at in (start_us, end_us - 1))
    days = map(datetime.fromordinal, range(first + 1, last + 1))
    return [from_datetime(day.replace(tzinfo=zone)) for day in days]


def _as_word(text: str) -> str:
    return re.sub(r"[\s_]+", "-", text.strip().lower())


def _parse_month(text: str, zone: tzinfo | None) -> int | None:
    """Return `last-month` or `2026-12` as a count of months since the year 0, or else None."""
    if (word := _as_word(text)) in _MONTHS_BACK:
        today = datetime.now(zone)
        return today.year * 12 + today.month - 1 - _MONTHS_BACK[word]
    match = re.fullmatch(r"((?:19|2\d)\d\d)[-/.](0?[1-9]|1[0-2])", word)
    return int(match[1]) * 12 + int(match[2]) - 1 if match else None


def _month_start(month: int, zone: tzinfo | None) -> int:
    return from_datetime(datetime(month // 12, month % 12 + 1, 1, tzinfo=zone))
