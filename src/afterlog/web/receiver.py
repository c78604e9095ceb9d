"""The writing routes: our own records, scores, and OTLP over HTTP."""

import gzip
import zlib
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import TYPE_CHECKING, Annotated, TypeVar

import anyio
import msgspec
from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from afterlog.formats.decoding import decode
from afterlog.model.errors import UsageError
from afterlog.model.labels import MAX_LENGTH
from afterlog.model.limits import TooLargeError, check_values
from afterlog.model.rows import Event
from afterlog.operations.receive import ReadOnlyError
from afterlog.operations.store import Store
from afterlog.web import parameters
from afterlog.web.guard import Guard

if TYPE_CHECKING:
    from afterlog.formats.otlp import Encoding

T = TypeVar("T")

MAX_BODY = 64 * 1024 * 1024
JSON, NDJSON, PROTOBUF = "application/json", "application/x-ndjson", "application/x-protobuf"
OTLP_TYPES: Mapping[str, "Encoding"] = {PROTOBUF: "protobuf", JSON: "json"}
EVENTS_PARAMETERS = {"scope": parameters.UrlParameter("scope", parameters.Text)}
_MAX_BUFFERED_BYTES = 4 * MAX_BODY
_READ_TIMEOUT_SECONDS = 30


class PostedScore(msgspec.Struct, forbid_unknown_fields=True):
    """A number to add to a run. Of the scores with one name, the latest counts."""

    run: Annotated[str, Meta(min_length=1, max_length=200)]
    name: Annotated[str, Meta(min_length=1, max_length=MAX_LENGTH)]
    value: float | bool
    comment: str | None = None


class Receiver:
    """Reads many request bodies at once, up to a total size, and writes one at a time."""

    def __init__(self, store: Store, guard: Guard) -> None:
        self._store = store
        self._guard = guard
        self._write_limiter = anyio.CapacityLimiter(1)
        self._buffered_bytes = 0
        # glibc keeps twice the largest block that was ever freed (see mallopt(3)). Without this
        # one, which is never touched, each request takes its memory from the kernel anew.
        bytes(8 * 1024 * 1024)

    async def events(self, request: Request) -> Response:
        self._guard.check_writer(request)
        _require_content_type(request, JSON, NDJSON, "application/ndjson", "application/jsonl")
        given = parameters.parse(EVENTS_PARAMETERS, request.query_params.multi_items())
        written = await self._read_and_write(
            request, lambda body: self._store.receive(body, **given)
        )
        return Response(msgspec.json.encode(written), media_type=JSON)

    async def score(self, request: Request) -> Response:
        self._guard.check_reader(request)  # it looks the run up, so open writes do not cover it
        _require_content_type(request, JSON)

        def write(body: bytes) -> Event:
            check_values(body)
            try:
                posted = msgspec.convert(decode(body, object), PostedScore)
            except ValueError as error:
                raise UsageError(f"The score is not valid: {error}.") from None
            return self._store.score(posted.run, posted.name, posted.value, posted.comment)

        event = await self._read_and_write(request, write)
        return Response(msgspec.json.encode(event.as_json()), media_type=JSON)

    async def traces(self, request: Request) -> Response:
        self._guard.check_writer(request)
        media_type = _require_content_type(request, *OTLP_TYPES)
        encoding = OTLP_TYPES[media_type]
        rejections = await self._read_and_write(
            request, lambda body: self._store.receive_otlp(body, encoding)
        )
        return Response(_export_response(rejections, media_type), media_type=media_type)

    async def other_signal(self, request: Request) -> Response:
        self._guard.check_host_and_origin(request)
        raise HTTPException(404, "afterlog takes traces only, at /v1/traces.")

    async def _read_and_write(self, request: Request, write: Callable[[bytes], T]) -> T:
        """Read the request's body within the limits, and pass it to `write` on a thread."""
        encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ("identity", "gzip"):
            raise HTTPException(415, "Content-Encoding must be gzip, or absent.")
        if float(request.headers.get("content-length", 0)) > MAX_BODY:
            raise _too_large()
        body, size, chunks = BytesIO(), 0, request.stream()
        try:
            while True:
                with anyio.fail_after(_READ_TIMEOUT_SECONDS):
                    if not (chunk := await anext(chunks)):
                        break
                size, self._buffered_bytes = size + len(chunk), self._buffered_bytes + len(chunk)
                if size > MAX_BODY:
                    raise _too_large()
                if self._buffered_bytes > _MAX_BUFFERED_BYTES:
                    raise HTTPException(503, "Too many bodies are waiting. Try again in a moment.")
                body.write(chunk)
            decompress = _gunzip if encoding == "gzip" else bytes
            return await anyio.to_thread.run_sync(
                lambda: write(decompress(body.getvalue())), limiter=self._write_limiter
            )
        except TooLargeError as error:
            raise HTTPException(
                413, f"The body is too large: {error}. Send smaller batches."
            ) from None
        except ReadOnlyError as error:
            raise HTTPException(403, str(error)) from None
        except (ClientDisconnect, TimeoutError):
            raise HTTPException(503, "The body stopped before its end. Send it again.") from None
        finally:
            self._buffered_bytes -= size


def content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def protobuf_status(message: str) -> bytes:
    """Encode a `google.rpc.Status`. A span's status has the same field, and needs no gRPC."""
    from opentelemetry.proto.trace.v1.trace_pb2 import Status

    return Status(message=message).SerializeToString()


def _require_content_type(request: Request, *types: str) -> str:
    if (given := content_type(request)) not in types:
        raise HTTPException(415, f"Content-Type must be {' or '.join(types)}.")
    return given


def _gunzip(body: bytes) -> bytes:
    file, data = gzip.GzipFile(fileobj=BytesIO(body)), BytesIO()
    try:
        # One large read would set aside the whole limit for every request.
        while data.tell() <= MAX_BODY and (chunk := file.read(1024 * 1024)):
            data.write(chunk)
    except (OSError, EOFError, zlib.error) as error:
        raise HTTPException(400, f"The body is not whole gzip: {error}.") from None
    if data.tell() > MAX_BODY:
        raise _too_large()
    return data.getvalue()


def _too_large() -> HTTPException:
    return HTTPException(413, "A body may be 64 MiB, after inflating too. Send smaller batches.")


def _export_response(rejections: Mapping[str, int], media_type: str) -> bytes:
    if not rejections:
        return b"{}" if media_type == JSON else b""
    count = sum(rejections.values())
    message = "; ".join(f"{cause}: {number}" for cause, number in rejections.items())
    if media_type == JSON:
        partial = {"rejectedSpans": str(count), "errorMessage": message}
        return msgspec.json.encode({"partialSuccess": partial})
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

    partial_success = service.ExportTracePartialSuccess(rejected_spans=count, error_message=message)
    return service.ExportTraceServiceResponse(partial_success=partial_success).SerializeToString()
