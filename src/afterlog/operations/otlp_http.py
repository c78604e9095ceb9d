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

from afterlog.config.addresses import Address, mask_secrets
from afterlog.model.errors import AfterlogError, UsageError, missing_extra
from afterlog.model.pushing import UnavailableError
from afterlog.model.values import one_line

_RETRY_STATUSES = (429, 502, 503, 504)
_REJECTION_STATUSES = (400, 413, 422, 500)
_MAX_REPLY_BYTES = 4 * 1024 * 1024
_MAX_DELAY_SECONDS = 86_400.0
_TIMEOUT_SECONDS = 60


class RejectedError(AfterlogError):
    """The receiver will not take this request, though it may take others."""


class _NoRedirects(request.HTTPRedirectHandler):
    """Refuses redirects: following one would hand the credentials to wherever it points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Endpoint:
    """An OTLP receiver's URL, with the headers and credentials to send to it."""

    def __init__(self, address: Address) -> None:
        try:
            from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
        except ImportError:
            raise missing_extra("otel") from None
        self._reply = trace_service_pb2.ExportTraceServiceResponse
        has_path = address.server()[2].strip("/")
        self.location = str(address) if has_path else f"{str(address).rstrip('/')}/v1/traces"
        self._url = quote(f"{self.location}?{address.query}".rstrip("?"), safe="%/:=&?~+!$,;@()*[]")
        self.headers = _headers_from_environment()
        if address.user or address.password:
            login = base64.b64encode(f"{address.user}:{address.password}".encode()).decode()
            self.headers["authorization"] = f"Basic {login}"
        values = [address.password, *address.options.values(), *self.headers.values()]
        self._secrets = [word for value in values for word in (value, *value.split()[1:])]
        self._opener = request.build_opener(_NoRedirects)

    def post(self, body: bytes) -> tuple[int, str]:
        """Send a request, and return how many spans were rejected, and the receiver's message.

        Raises UnavailableError if a retry may work, RejectedError if only this request is at
        fault, and otherwise AfterlogError.
        """
        from google.protobuf.message import DecodeError

        fixed = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
        headers = {"user-agent": "afterlog", **self.headers, **fixed}
        http_request = request.Request(self._url, gzip.compress(body, 1), headers)
        try:
            try:
                with self._opener.open(http_request, timeout=_TIMEOUT_SECONDS) as response:
                    media_type, reply = (
                        response.headers.get_content_type(),
                        response.read(_MAX_REPLY_BYTES),
                    )
            except HTTPError as error:
                with error:
                    raise self._error_for(error) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            reason = self._without_secrets(getattr(cause, "strerror", None) or str(cause)).rstrip(
                "."
            )
            is_permanent = isinstance(cause, ssl.SSLCertVerificationError)
            error_type = AfterlogError if is_permanent else UnavailableError
            raise error_type(f"Cannot reach {self.location}: {reason}.") from None
        if media_type == "text/html" and reply:
            raise AfterlogError(f"{self.location} answered with a web page. Check its path.")
        with suppress(DecodeError):
            partial = self._reply.FromString(reply).partial_success
            return partial.rejected_spans, self._without_secrets(partial.error_message)
        return 0, ""

    def _error_for(self, error: HTTPError) -> AfterlogError:
        detail = self._without_secrets(_error_message(error.read(_MAX_REPLY_BYTES))).rstrip(".")
        status = f"{error.code}: {detail}" if detail else error.code
        message = f"{self.location} answered {status}."
        if error.code in _RETRY_STATUSES:
            return UnavailableError(message, _retry_after(error.headers.get("Retry-After", "")))
        if error.code in (401, 403):
            message += " Give credentials in the URL or in OTEL_EXPORTER_OTLP_HEADERS."
        return (RejectedError if error.code in _REJECTION_STATUSES else AfterlogError)(message)

    def _without_secrets(self, text: str) -> str:
        return one_line(mask_secrets(self._secrets, text))


def _headers_from_environment() -> dict[str, str]:
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    variable = next(filter(os.environ.get, names), "")
    headers = {}
    for pair in filter(str.strip, os.environ.get(variable, "").split(",")):
        name, separator, value = (unquote(part).strip() for part in pair.partition("="))
        is_ascii = value.isascii() and value.isprintable() and name.isascii()
        if not (separator and is_ascii and name.replace("-", "").replace("_", "").isalnum()):
            raise UsageError(f"{variable} should look like name=value,name=value.")
        headers[name.lower()] = value
    return headers


def _error_message(reply: bytes) -> str:
    """Return the message in a failure's body: a `google.rpc.Status`, or often just text."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    with suppress(DecodeError):
        for field in UnknownFieldSet(Empty.FromString(reply)):  # type: ignore[attr-defined]
            if field.field_number == 2 and isinstance(field.data, bytes):
                reply = field.data
    return reply.decode(errors="replace")


def _retry_after(header: str) -> float | None:
    """Return the seconds to wait, from a `Retry-After` header of seconds or a date."""
    try:
        if header.strip().isdecimal():
            seconds = float(header)
        else:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(seconds, _MAX_DELAY_SECONDS) if seconds > 0 else None
