"""The time of live records."""

from time import perf_counter_ns, time_ns

from msgspec import Struct

from afterlog.model.times import format_timestamp


class Clock(Struct, gc=False):
    """One run's clock: the wall clock, except that it never steps back.

    Readers order a span's records by their times, so a wall clock that is set back must not move
    it. Each run has its own, and so a new run does follow the wall clock.
    """

    _offset: int = 0

    def read(self) -> tuple[int, str]:
        """Return a reading of `perf_counter_ns`, for durations, and the `ts` of that instant."""
        wall, now = time_ns(), perf_counter_ns()
        instant = now + self._offset
        if wall > instant:
            instant, self._offset = wall, wall - now
        return now, format_timestamp(instant // 1000)
