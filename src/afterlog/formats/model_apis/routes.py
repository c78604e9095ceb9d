"""Telling whether an HTTP request calls a model, and by which API.

Both its path and its body must say so: other services have paths such as `/api/chat` too.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from afterlog.formats.decoding import decode
from afterlog.formats.model_apis.anthropic import MESSAGES
from afterlog.formats.model_apis.base import Api, Json
from afterlog.formats.model_apis.bedrock import CONVERSE
from afterlog.formats.model_apis.completions import COMPLETIONS
from afterlog.formats.model_apis.content_encoding import decompressor
from afterlog.formats.model_apis.embeddings import EMBEDDINGS
from afterlog.formats.model_apis.gemini import GEMINI
from afterlog.formats.model_apis.ollama import OLLAMA_CHAT, OLLAMA_GENERATE
from afterlog.formats.model_apis.openai_chat import CHAT
from afterlog.formats.model_apis.openai_responses import RESPONSES
from afterlog.formats.model_apis.request import ModelRequest

_Choose = Callable[[Json], Api | None]
"""Returns the API that a body is for, or None. The body has `model` if the path names one."""


def _if_has(api: Api, *required: str) -> _Choose:
    """Choose an API for a body that has all these keys. `a|b` stands for either."""
    choices = [set(keys.split("|")) for keys in required]
    return lambda body: api if all(body.keys() & keys for keys in choices) else None


def _hosted(body: Json) -> Api | None:
    """Choose the API for Bedrock's InvokeModel or Vertex's rawPredict, which pass a body on."""
    if "embed" in body["model"]:
        return EMBEDDINGS
    if "messages" not in body:
        return COMPLETIONS if body.keys() & {"prompt", "inputText", "message"} else None
    if "anthropic_version" in body:
        return MESSAGES
    return CONVERSE if "schemaVersion" in body or "nova" in body["model"] else CHAT


def _responses(body: Json) -> Api | None:
    has_template = type(body.get("prompt")) is dict
    has_input = body.keys() & {"input", "instructions", "previous_response_id", "conversation"}
    return RESPONSES if has_template or (has_input and "model" in body) else None


_AZURE = r"(?:/deployments/(?P<model>[^/]+))?"
_GOOGLE = r"(?:/(?:models|tunedModels|endpoints)/(?P<model>[^:]+)|/v1internal):"
_BEDROCK = r"/model/(?P<model>.+)/"
_ROUTES: dict[str, _Choose] = {
    _AZURE + "/chat/completions": _if_has(CHAT, "messages"),
    "/responses(?:/compact)?": _responses,
    "/v1/messages": _if_has(MESSAGES, "model", "messages|thread|resumption"),
    "/messages": _if_has(MESSAGES, "model", "messages", "max_tokens"),
    "/api/chat": _if_has(OLLAMA_CHAT, "model", "messages"),
    "/api/generate": _if_has(OLLAMA_GENERATE, "model", "prompt"),
    _AZURE + "/(?:embeddings|api/embed)": _if_has(EMBEDDINGS, "model", "input|prompt"),
    _AZURE + "/completions": _if_has(COMPLETIONS, "model", "prompt"),
    _GOOGLE + "(?:g|(?P<stream>streamG))enerateContent": _if_has(GEMINI, "contents"),
    _GOOGLE + "(?:embedContent|batchEmbedContents)": _if_has(EMBEDDINGS, "content|requests"),
    "/models/(?P<model>[^:/]*embed[^:/]*):predict": _if_has(EMBEDDINGS, "instances"),
    "/models/(?P<model>(?!count-tokens)[^:]+):(?:r|(?P<stream>streamR))awPredict": _hosted,
    _BEDROCK + "converse(?P<stream>-stream)?": _if_has(CONVERSE, "messages|promptVariables"),
    _BEDROCK + "invoke(?P<stream>-with-response-stream)?": _hosted,
}
"""How the path of each API ends. The first that matches decides."""
_PATTERNS = [(re.compile(f"{path}/?$"), choose) for path, choose in _ROUTES.items()]


def may_call_model(method: str, url: str) -> bool:
    """Whether a request goes to a model's path. If not, its body need not be looked at."""
    return method.upper() == "POST" and _route(url.partition("?")[0]) is not None


def read_request(
    method: str, url: str, headers: Mapping[str, Any], content: bytes
) -> ModelRequest | None:
    """Decode an HTTP request.

    Args:
        method: Such as `POST`.
        url: The whole URL. For a proxy, the one that it forwards to.
        headers: In any letter case.
        content: The body as it is sent, perhaps compressed.

    Returns:
        The request, or None if it is not a model call.
    """
    parts = urlsplit(url)
    if method.upper() != "POST" or not (route := _route(parts.path)):
        return None
    in_path, choose = route
    headers = lower_case(headers)
    try:
        content = decompressor(headers.get("content-encoding", ""))(content)
        body: Json = decode(content, dict)
    except Exception:  # each kind of compression has an error of its own
        return None
    model = body.get("model")
    if type(model) is not str or not model or (in_path["model"] and "/model" in parts.path):
        model = unquote(in_path["model"]) if in_path["model"] else None
    if "/v1internal:" in parts.path and type(body.get("request")) is dict:
        body = body["request"]
    if not (api := choose(body | {"model": model} if model else body)):
        return None
    stream = in_path["stream"] or body.get("stream", api in (OLLAMA_CHAT, OLLAMA_GENERATE))
    return ModelRequest(api, model, bool(stream), parts, headers, content, body)


def lower_case(headers: Mapping[str, Any]) -> dict[str, str]:
    """Return HTTP headers as text, with their names in lower case."""
    return {
        str(name).lower(): value.decode("latin-1") if type(value) is bytes else str(value)
        for name, value in headers.items()
    }


def _route(path: str) -> tuple[dict[str, Any], _Choose] | None:
    """Return the `model` and `stream` that a path holds, and how to choose its API."""
    path = path.replace("%3A", ":")
    for pattern, choose in _PATTERNS:
        if match := pattern.search(path):
            return {"model": None, "stream": None} | match.groupdict(), choose
    return None
