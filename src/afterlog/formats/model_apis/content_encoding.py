"""Undoing the compression of an HTTP body."""

import zlib
from collections.abc import Callable
from importlib import import_module

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """Return a function that decompresses one body, chunk by chunk.

    Args:
        encoding: The `Content-Encoding` header. Any that is not known is taken for none.

    Raises:
        ImportError: It is Brotli, which is not installed. Then no Python client asks for it.
    """
    match encoding.strip().lower():
        case "gzip" | "x-gzip" | "deflate":
            return zlib.decompressobj(_GZIP_OR_ZLIB).decompress
        case "zstd":
            import zstandard

            return zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
        case "br":
            process: Callable[[bytes], bytes] = import_module("brotli").Decompressor().process
            return process
    return bytes
