"""Building a part of the index in short steps, so that other commands go on meanwhile."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

R = TypeVar("R")

Place = tuple[int, str, int, int]
"""The id of a block or a piece, and its file, offset and length."""

BLOCKS = "SELECT blocks.id, path, offset, length FROM blocks JOIN files ON files.id = file"

_STEP_BYTES = 2 * 1024 * 1024
_LEAST_TO_SHARE = 3
_MOST_PROCESSES = 8


def prepared(
    prepare: Callable[[list[Place]], R], places: Iterable[Place]
) -> Iterator[tuple[int, R]]:
    """In order, each step's last id and what was made of it.

    `prepare` may run in another process, so it must not use the database.
    """
    steps = list(_steps(places))

    def work(share: range) -> Iterator[tuple[int, R]]:
        return ((number, prepare(steps[number])) for number in share)

    made = work(range(len(steps)))
    if worthwhile := len(steps) // _LEAST_TO_SHARE:
        from afterlog.storage.workers import run_in_workers, usable_cores

        if (processes := min(usable_cores(), worthwhile + 1, _MOST_PROCESSES)) > 1:
            made = run_in_workers(work, [range(n, len(steps), processes) for n in range(processes)])
    early, due = {}, 0
    for number, result in made:
        early[number] = result
        while due in early:
            yield steps[due][-1][0], early.pop(due)
            due += 1


def _steps(places: Iterable[Place]) -> Iterator[list[Place]]:
    step, size = [], 0
    for place in places:
        step.append(place)
        size += place[3]
        if size >= _STEP_BYTES:
            yield step
            step, size = [], 0
    if step:
        yield step
