"""Many runs, a page at a time, so that memory and the work after a new run stay small.

A page is a stretch of time on a fixed grid, and one that holds too much is cut in four. No run
moves the edges, so what the index keeps for a page lasts until that page's own runs change.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from afterlog.index.base import Index
from afterlog.model.rows import Run, RunFilter

_WAYS = 4
_ALL_TIME = range(-(_WAYS**30), _WAYS**30)


class Page(Struct, frozen=True):
    """The runs that pass `where`. A session and the runs that name it are never parted."""

    where: RunFilter
    time: range
    is_small: bool

    @property
    def key(self) -> str:
        """For `Index.memo`. It stays the same while a time such as `30d` moves with the clock."""
        since, until = self.where.since_us, self.where.until_us
        cut_off = (
            since is not None and since > self.time.start,
            until is not None and until < self.time.stop,
        )
        return ascii((replace(self.where, since_us=None, until_us=None), cut_off))


def pages(index: Index, where: RunFilter, *, newest_first: bool = False) -> Iterator[Page]:
    """Small pages that between them hold each run once."""
    ahead = [whole] if (whole := covering(index, where)) else []
    while ahead:
        if (page := ahead.pop()).is_small:
            yield page
        else:
            ahead += parts(index, page)[:: 1 if newest_first else -1]


def covering(index: Index, where: RunFilter, within: range = _ALL_TIME) -> Page | None:
    """The shortest page that holds all the runs, unless there are none."""
    if not (extent := index.extent(replace(where, page=within))):
        return None
    first, last = (us - _ALL_TIME.start for us in (extent.first_us, extent.last_us))
    length = 1
    while first // length != last // length:
        length *= _WAYS
    start = extent.first_us - first % length
    time = range(start, start + length)
    return Page(replace(where, page=time), time, extent.is_small or length == 1)


def parts(index: Index, page: Page) -> list[Page]:
    """The pages that one which is not small is cut into, oldest first."""
    length = len(page.time) // _WAYS
    quarters = (range(start, start + length) for start in page.time[::length])
    return [part for quarter in quarters if (part := covering(index, page.where, quarter))]


def families(runs: Sequence[Run]) -> list[list[Run]]:
    """Each run that stands alone, followed by those of its scope that began inside it.

    The oldest come first. A run that names a session is not one itself.
    """
    found: list[list[Run]] = []
    sessions: dict[str | None, list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.start_us, run.session is not None, run.id)):
        family = sessions.get(run.session)
        if not family or family[0].scope != run.scope or run.start_us > family[0].end_us:
            found.append(family := [])
        family.append(run)
        if run.session is None:
            sessions[run.id] = family
    return found
