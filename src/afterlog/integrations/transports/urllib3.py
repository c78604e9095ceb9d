"""Listening to `urllib3`, which `boto3` and `requests` use."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from typing import Any

from afterlog.formats.model_apis.answer import Answer
from afterlog.integrations.exchange import Exchange
from afterlog.integrations.patches import patch
from afterlog.integrations.transports.listener import Listener


def install(listener: Listener, undo: ExitStack) -> None:
    """Patch the library until `undo` is closed."""
    hooks = _Hooks(listener)
    wrappers = {
        "HTTPConnectionPool.urlopen": hooks.urlopen,
        "HTTPResponse.read": hooks.read,
        "HTTPResponse.read_chunked": hooks.read_chunked,
        "HTTPResponse.stream": hooks.stream,
        "HTTPResponse.close": hooks.close,
    }
    patch("urllib3", wrappers, undo)


class _Hooks:
    """Each method is named after the one that it wraps."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._open_responses = listener.open_responses

    def urlopen(self, method: Any, pool: Any, args: Any, kwargs: Any) -> Any:
        given = (
            dict(zip(("method", "url", "body", "headers", "retries"), args, strict=False)) | kwargs
        )
        url, headers = given.get("url", ""), given.get("headers") or pool.headers
        if url.startswith("/"):  # through a proxy, it is whole already
            host = f"[{pool.host}]" if ":" in pool.host else pool.host
            url = f"{pool.scheme}://{host}:{pool.port or ''}{url}"
        verb = given.get("method", "")
        if not (
            sending := self._listener.on_request(verb, url, headers, lambda: given.get("body"))
        ):
            return method(*args, **kwargs)
        if changed := sending.changed:
            target = changed.target() if given["url"].startswith("/") else changed.url.geturl()
            given, headers = given | {"url": target, "body": changed.content}, changed.headers
        if sending.headers or changed:
            args, kwargs = (), given | {"headers": {**headers, **sending.headers}}
        with sending:
            answer = sending.answer
            response = _response(answer, kwargs) if answer else method(*args, **kwargs)
            body = response.data or b"" if kwargs.get("preload_content", True) else None
            sending.on_response(response, response.status, response.headers, body)
            return response

    def read(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        if not (exchange := self._open_responses.get(response)):
            return method(*args, **kwargs)
        amount, decoded = _read_options(response, *args, **kwargs)
        try:
            chunk = method(*args, **kwargs)
        except BaseException as error:
            exchange.on_end(error)
            raise
        exchange.on_chunk(chunk or b"", decoded)
        if amount is None or amount < 0 or (amount and not chunk):
            exchange.on_end()
        return chunk

    def read_chunked(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        chunks, exchange = method(*args, **kwargs), self._open_responses.get(response)
        if not exchange:
            return chunks
        # Unlike `read`, it does not fall back on the response's own setting.
        decoded = bool(args[1] if len(args) > 1 else kwargs.get("decode_content"))
        return _until_end(_shown(chunks, exchange, decoded), exchange)

    def stream(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        """Notice the end, which `read` may not. The chunks pass through the other two hooks."""
        chunks, exchange = method(*args, **kwargs), self._open_responses.get(response)
        return _until_end(chunks, exchange) if exchange else chunks

    def close(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        """Only pause: a read that fails closes the response before it raises its error."""
        if exchange := self._open_responses.get(response):
            exchange.on_pause()
        return method(*args, **kwargs)


def _read_options(
    response: Any, amt: int | None = None, decode_content: bool | None = None, *_: Any, **__: Any
) -> tuple[int | None, bool]:
    """Return how much a call of `read` asks for, and whether it decompresses."""
    return amt, bool(response.decode_content if decode_content is None else decode_content)


def _shown(chunks: Iterator[bytes], exchange: Exchange, decoded: bool) -> Iterator[bytes]:
    for chunk in chunks:
        exchange.on_chunk(chunk, decoded)
        yield chunk


def _until_end(chunks: Iterator[bytes], exchange: Exchange) -> Iterator[bytes]:
    try:
        yield from chunks
    except GeneratorExit:
        exchange.on_pause()
        raise
    except BaseException as error:
        exchange.on_end(error)
        raise
    exchange.on_end()


def _response(answer: Answer, kwargs: dict[str, Any]) -> Any:
    options = {name: kwargs.get(name, True) for name in ("preload_content", "decode_content")}
    make = sys.modules["urllib3"].HTTPResponse
    return make(BytesIO(answer.body), answer.headers, answer.status, **options)
