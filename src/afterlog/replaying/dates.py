"""Taking today's date out of a prompt, so that a run can be replayed on another day.

Any other date counts, since it may be what the prompt is about.
"""

import re
from collections.abc import Iterable
from datetime import UTC, timedelta

from afterlog.model.times import to_datetime

TODAY = "<today>"

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:[a-z]{0,3}day)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?|<time>"
_IN_NUMBERS = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
_IN_WORDS = rf"{_MONTH} +{_DAY},? \d{{4}}|{_DAY} (?:of )?{_MONTH},? \d{{4}}"
_DATE = rf"(?:{_WEEKDAY},? )?(?P<day>{_IN_NUMBERS}|{_IN_WORDS})(?:(?:T|,? |,? at )(?:{_TIME}))?"
_ANY_DATE = re.compile(rf"(?<![\w-])(?=[\dA-Z]){_DATE}(?!\d)")

_SAYS_NOW = (
    r"today(?:'s date)?|now|it is|the (?:date|time) is|^(?:date|time)"
    r"|current[ _](?:date and time|date|datetime|time|day|month|year)"
)
_PART_OF_DATE = rf"{_MONTH} {_DAY}\b|{_MONTH} \d{{4}}|{_WEEKDAY}\b|{_TIME}|(?<=year is )\d{{4}}"
_STATED_DATE = re.compile(
    rf"""(?P<label>\b(?i:{_SAYS_NOW})(?: is)?[ :=>"(,*]{{1,5}})(?:{_DATE}|{_PART_OF_DATE})""",
    re.MULTILINE,
)
_UTC_OFFSETS = [timedelta(hours=hours) for hours in (-12, 0, 14)]


class Today:
    """Replaces each date that a text calls the present one, or that is one of some days.

    Args:
        instants: In microseconds. The days are those that they fall on, in any time zone.
    """

    def __init__(self, instants: Iterable[int]) -> None:
        times = (to_datetime(instant).astimezone(UTC) for instant in instants)
        days = (time + offset for time in times for offset in _UTC_OFFSETS)
        self._days = {tuple(sorted((day.year, day.month, day.day))) for day in days}

    def remove(self, text: str) -> str:
        """Return the text with `<today>` for each such date."""
        return _ANY_DATE.sub(self._if_today, _STATED_DATE.sub(rf"\g<label>{TODAY}", text))

    def _if_today(self, date: re.Match[str]) -> str:
        """Countries write the day and the month in either order, so the order is ignored."""
        numbers = [int(number) for number in re.findall(r"\d+", date["day"])]
        numbers += [month for month, name in enumerate(_MONTHS, 1) if name in date["day"]]
        return TODAY if tuple(sorted(numbers)) in self._days else date[0]
