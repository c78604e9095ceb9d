"""Opening a file that may be compressed with Zstandard."""

from contextlib import suppress
from functools import lru_cache
from io import BufferedReader, FileIO
from pathlib import Path
from typing import IO

from afterlog.model.limits import TooLargeError

MAX_EXPANSION = 1000
ALWAYS_ALLOWED_BYTES = 64 * 1024 * 1024
_BUFFER_BYTES = 256 * 1024


def is_compressed(path: Path) -> bool:
    """Return whether a file's name says that it is compressed."""
    return path.suffix == ".zst"


def open_bytes(path: Path, offset: int = 0) -> BufferedReader:
    """Open a file at an offset in its decompressed bytes.

    Raises:
        TooLargeError: It expands far more than real data does.
    """
    if not is_compressed(path):
        file: BufferedReader = BufferedReader(FileIO(path), _BUFFER_BYTES)
        file.seek(offset)
        return file
    status = path.stat()
    _check_expansion(path, status.st_size, status.st_mtime_ns)
    decompressed = _open_compressed(path)
    _discard(decompressed, offset)
    return decompressed


@lru_cache(maxsize=64)
def _check_expansion(path: Path, size: int, modified: int) -> None:
    """Decompress the file once to measure it, since the size in its header may be false.

    `modified` is there only so that a changed file misses the cache.
    """
    import zstandard

    limit = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * size)
    # Damage is reported when reading reaches it, so that the lines before it are imported.
    with _open_compressed(path) as file, suppress(zstandard.ZstdError):
        _discard(file, limit)
        if file.read(1):
            raise TooLargeError(
                f"it unpacks to over {MAX_EXPANSION:,} times its size. "
                "If you trust it, unpack it with `zstd -d` and import the result"
            )


def _open_compressed(path: Path) -> BufferedReader:
    import zstandard

    return BufferedReader(zstandard.open(path, "rb"), _BUFFER_BYTES)


def _discard(file: IO[bytes], count: int) -> None:
    while count and (size := len(file.read(min(count, _BUFFER_BYTES)))):
        count -= size
