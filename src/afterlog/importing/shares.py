"""Dividing an import's files into batches, and the batches among processes."""

from afterlog.importing.batch import Job

Share = list[list[Job]]

_BYTES_LIKE_A_FILE = 10_000
"""Opening a file and noting its progress takes about as long as reading this much of it."""
_BYTES_A_BATCH = 1_000_000
_BYTES_A_PROCESS = 4_000_000
_MOST_PROCESSES = 4


def shares_of(jobs: list[Job], *, alone: bool = False) -> list[Share]:
    """Each batch goes to the process that has least to do, and the very large ones go first."""
    batches = _batches(jobs)
    processes = min(len(batches), _weight(jobs) // _BYTES_A_PROCESS, _MOST_PROCESSES)
    if alone or processes < 2:
        return [batches]
    from afterlog.storage.workers import usable_cores

    loads = [0] * min(processes, usable_cores())
    shares: list[Share] = [[] for _ in loads]
    for batch in sorted(batches, key=lambda batch: -(_weight(batch) // _BYTES_A_PROCESS)):
        least = loads.index(min(loads))
        shares[least].append(batch)
        loads[least] += _weight(batch)
    return shares


def _batches(jobs: list[Job]) -> Share:
    batches: Share = []
    room = 0
    for job in jobs:
        if room <= 0:
            batches.append([])
            room = _BYTES_A_BATCH
        batches[-1].append(job)
        room -= _weight([job])
    return batches


def _weight(jobs: list[Job]) -> int:
    return sum(job.size + _BYTES_LIKE_A_FILE for job in jobs)
