"""How far the index has read a file, and whether what it read is still there."""

import os
import zlib
from pathlib import Path
from typing import NamedTuple

from afterlog.index.blocks import ending, read_block
from afterlog.storage import lines

_SIGNED = 2**63 - 1

COLUMNS = "size, modified, inode, done, ending, checksum"

Stamp = tuple[int, int, int]


class Progress(NamedTuple):
    """The file's `stamp` when it was read. `checksum` is of all the bytes that are `done`."""

    size: int = 0
    modified: int = 0
    inode: int = 0
    done: int = 0
    ending: int = 0
    checksum: int = 0


def stamp(stat: os.stat_result) -> Stamp:
    return stat.st_size, stat.st_mtime_ns & _SIGNED, stat.st_ino & _SIGNED


def is_intact(store: Path, path: str, read: Progress, now: Stamp) -> bool:
    """Only a plain append is taken on trust.

    A new time alone proves nothing: a copy has one, and so has a file in the middle of a write.
    """
    size, _, inode = now
    if size > read.size and inode == read.inode:
        return ending(store, path, read.done) == read.ending
    checksum = 0
    for at in range(0, read.done, lines.BLOCK_BYTES):
        block = read_block(store, path, at, min(lines.BLOCK_BYTES, read.done - at))
        checksum = zlib.crc32(block, checksum)
    return checksum == read.checksum
