"""The filters that every page about many runs takes."""

from datetime import tzinfo

from afterlog.config.zones import time_zone
from afterlog.model.times import parse_range, to_datetime
from afterlog.operations.declaration import Request, TimeZone
from afterlog.operations.filters import Filters


class ListRequest(Request, frozen=True, kw_only=True):
    """`tz` is the browser's time zone, which may not be the server's."""

    filters: Filters = {}
    tz: TimeZone = None

    @property
    def zone(self) -> tzinfo | None:
        return time_zone(self.tz)[1]

    def zoned_filters(self) -> Filters:
        """Return the filters with their time range as instants, with days counted in `tz`."""
        ends = parse_range(self.filters.get("since"), self.filters.get("until"), self.zone)
        since, until = (None if end is None else to_datetime(end) for end in ends)
        return self.filters | {"since": since, "until": until}
