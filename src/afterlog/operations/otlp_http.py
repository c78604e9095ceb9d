"""One OTLP export request over HTTP, and what the specification makes of its answer."""

import base64
import gzip
import os
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from urllib import request
from urllib.error import HTTPError
from urllib.parse import quote, unquote

from afterlog.config.addresses import Address, without
from afterlog.model.errors import AfterlogError, UsageError, missing_extra
from afterlog.model.sending import UnavailableError
from afterlog.model.values import one_line

_RETRIED = (429, 502, 503, 504)
_ABOUT_THE_DATA = (400, 413, 422, 500)
_LONGEST_REPLY = 4 * 1024 * 1024
_LONGEST_DELAY = 86_400.0
_TIMEOUT_SECONDS = 60


class RejectedError(AfterlogError):
    """The receiver will not take this request, though it may take others."""


class _NoRedirects(request.HTTPRedirectHandler):
    """Following one would hand the credentials to wherever it points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Endpoint:
    def __init__(self, address: Address) -> None:
        try:
            from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
        except ImportError:
            raise missing_extra("otel") from None
        self._reply = trace_service_pb2.ExportTraceServiceResponse
        has_path = address.server()[2].strip("/")
        self.location = str(address) if has_path else f"{str(address).rstrip('/')}/v1/traces"
        self._url = quote(f"{self.location}?{address.query}".rstrip("?"), safe="%/:=&?~+!$,;@()*[]")
        self.headers = _given_headers()
        if address.user or address.password:
            login = base64.b64encode(f"{address.user}:{address.password}".encode()).decode()
            self.headers["authorization"] = f"Basic {login}"
        values = [address.password, *address.options.values(), *self.headers.values()]
        self._secrets = [word for value in values for word in (value, *value.split()[1:])]
        self._opener = request.build_opener(_NoRedirects)

    def post(self, body: bytes) -> tuple[int, str]:
        """How many spans the receiver turned down, and what it said. Raises AwayError."""
        from google.protobuf.message import DecodeError

        own = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
        headers = {"user-agent": "afterlog", **self.headers, **own}
        sent = request.Request(self._url, gzip.compress(body, 1), headers)
        try:
            try:
                with self._opener.open(sent, timeout=_TIMEOUT_SECONDS) as response:
                    kind, reply = response.headers.get_content_type(), response.read(_LONGEST_REPLY)
            except HTTPError as error:
                with error:
                    raise self._refusal(error) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            why = self._plain(getattr(cause, "strerror", None) or str(cause)).rstrip(".")
            final = isinstance(cause, ssl.SSLCertVerificationError)
            failure = AfterlogError if final else UnavailableError
            raise failure(f"Cannot reach {self.location}: {why}.") from None
        if kind == "text/html" and reply:
            raise AfterlogError(f"{self.location} answered with a web page. Check its path.")
        with suppress(DecodeError):
            partial = self._reply.FromString(reply).partial_success
            return partial.rejected_spans, self._plain(partial.error_message)
        return 0, ""

    def _refusal(self, error: HTTPError) -> AfterlogError:
        said = self._plain(_message(error.read(_LONGEST_REPLY))).rstrip(".")
        message = f"{self.location} answered {error.code}{said and f': {said}'}."
        if error.code in _RETRIED:
            return UnavailableError(message, _delay(error.headers.get("Retry-After", "")))
        if error.code in (401, 403):
            message += " Give credentials in the URL or in OTEL_EXPORTER_OTLP_HEADERS."
        return (RejectedError if error.code in _ABOUT_THE_DATA else AfterlogError)(message)

    def _plain(self, text: str) -> str:
        return one_line(without(self._secrets, text))


def _given_headers() -> dict[str, str]:
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    variable = next(filter(os.environ.get, names), "")
    headers = {}
    for pair in filter(str.strip, os.environ.get(variable, "").split(",")):
        name, separator, value = (unquote(part).strip() for part in pair.partition("="))
        plain = value.isascii() and value.isprintable() and name.isascii()
        if not (separator and plain and name.replace("-", "").replace("_", "").isalnum()):
            raise UsageError(f"{variable} should look like name=value,name=value.")
        headers[name.lower()] = value
    return headers


def _message(reply: bytes) -> str:
    """A failure's body should be a `google.rpc.Status`, but is often text."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    with suppress(DecodeError):
        for field in UnknownFieldSet(Empty.FromString(reply)):  # type: ignore[attr-defined]
            if field.field_number == 2 and isinstance(field.data, bytes):
                reply = field.data
    return reply.decode(errors="replace")


def _delay(header: str) -> float | None:
    """`Retry-After` is seconds or a date."""
    try:
        whole = header.strip().isdecimal()
        seconds = (
            float(header) if whole else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return min(seconds, _LONGEST_DELAY) if seconds > 0 else None
