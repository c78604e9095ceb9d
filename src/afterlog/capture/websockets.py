"""Passing a WebSocket through the proxy, as OpenAI's Realtime API needs. It is not recorded."""

import asyncio
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp import WSMsgType, web
from yarl import URL

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def relay_websocket(
    incoming: web.BaseRequest,
    client: aiohttp.ClientSession,
    url: URL,
    headers: Mapping[str, str],
    options: Mapping[str, Any],
) -> web.StreamResponse:
    """Connect to the server, and pass messages both ways until either side closes."""
    offered = [name.strip() for name in headers.get("sec-websocket-protocol", "").split(",")]
    kept = {k: v for k, v in headers.items() if not k.lower().startswith("sec-websocket-")}
    try:
        server = await client.ws_connect(
            url, headers=kept, protocols=list(filter(None, offered)), max_msg_size=0, **options
        )
    except aiohttp.WSServerHandshakeError as refusal:
        return web.Response(status=refusal.status)
    async with server:
        chosen = [server.protocol] if server.protocol else []
        program = web.WebSocketResponse(protocols=chosen, max_msg_size=0)
        await program.prepare(incoming)
        await asyncio.gather(_pump(program, server), _pump(server, program))
    return program


async def _pump(source: _Socket, target: _Socket) -> None:
    while (message := await source.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
        send = target.send_str if message.type is WSMsgType.TEXT else target.send_bytes
        await send(message.data)
    if message.type is WSMsgType.CLOSE and message.data:
        await target.close(code=message.data, message=(message.extra or "").encode())
    else:
        await target.close()
