"""Standard input for the server, with a limit on the length of a request."""

import io
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable

import anyio
import mcp_types as types

MAX_REQUEST_BYTES = 4 * 1024 * 1024
_EDGE_BYTES = 1024
_ID = rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w.:-]*")'
_OTHER_FIELDS = rb'(?:"(?:jsonrpc|method)"\s*:\s*"[^"]*"[\s,]*)*'
_ID_AT_START = re.compile(rb"\s*\{\s*" + _OTHER_FIELDS + _ID)
_ID_AT_END = re.compile(_ID + rb"[\s,]*" + _OTHER_FIELDS + rb"\}\s*\Z")


class Requests(anyio.AsyncFile[str]):
    """The lines of standard input. One that is too long is dropped, and `refuse` gets an answer.

    Descriptor 0 becomes the null device, so that no child process can take a request.
    """

    def __init__(self, refuse: Callable[[types.JSONRPCError], Awaitable[None]]) -> None:
        self._input, self._refuse = os.fdopen(os.dup(0), "rb"), refuse
        super().__init__(io.TextIOWrapper(self._input))
        with open(os.devnull, "rb") as null:
            os.dup2(null.fileno(), 0)

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._read_line():
            if line.endswith(b"\n") or len(line) < MAX_REQUEST_BYTES:
                yield line.decode(errors="replace")
                continue
            end = line[-_EDGE_BYTES:]
            while not end.endswith(b"\n") and (piece := await self._read_line()):
                end = (end + piece)[-_EDGE_BYTES:]
            await self._refuse(_too_long_error(line[:_EDGE_BYTES], end))

    async def _read_line(self) -> bytes:
        return await anyio.to_thread.run_sync(self._input.readline, MAX_REQUEST_BYTES)


def _too_long_error(start: bytes, end: bytes) -> types.JSONRPCError:
    """Return the error for a request, given its two ends: the id is at one or the other."""
    match = _ID_AT_START.match(start) or _ID_AT_END.search(end)
    error = types.ErrorData(code=types.INVALID_REQUEST, message="A request may be 4 MiB at most.")
    return types.JSONRPCError(
        jsonrpc="2.0", id=json.loads(match[1]) if match else None, error=error
    )
