"""Letting a request of a replay go to the real model, or to another one."""

from urllib.parse import quote, unquote

import msgspec

from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import read_request
from afterlog.integrations.handover import RELAYED

_ABOUT_THE_BODY = ("content-length", "content-encoding")


class CannotGoLiveError(Exception):
    """The message says why, as a clause."""


def check_can_go_live(request: ModelRequest) -> None:
    """Raise CannotGoLiveError if the proxy does not know the request's server."""
    if request.url.geturl().startswith(f"{RELAYED}/"):
        raise CannotGoLiveError(
            "the program does not take its server's address from the usual variables. "
            "Use `afterlog.replay` in Python"
        )


def with_model(request: ModelRequest, model: str) -> ModelRequest:
    """Return a request for another model. One for embeddings is kept as it is.

    Raises:
        CannotGoLiveError: The request is signed, or does not name its model.
    """
    if request.api.name == "embeddings" or request.model == model:
        return request
    if request.headers.get("authorization", "").startswith("AWS4-"):
        raise CannotGoLiveError(
            "a request to AWS is signed for its model. Change it in the program"
        )
    body, path = msgspec.json.decode(request.content), request.url.path
    if "model" in body:
        body["model"] = model
    if request.model and "/deployments/" in path:  # Azure's name for a model may differ
        start, _, rest = path.partition("/deployments/")
        path = f"{start}/deployments/{quote(model, safe='')}/{rest.partition('/')[2]}"
    elif request.model and "/model" in path:
        before, _, after = unquote(path).rpartition(f"/{request.model}")
        path = f"{before}/{quote(model, safe='@')}{after}" if before else path
    headers = {k: v for k, v in request.headers.items() if k not in _ABOUT_THE_BODY}
    content, url = msgspec.json.encode(body), request.url._replace(path=path).geturl()
    changed = read_request("POST", url, headers | {"content-length": len(content)}, content)
    if not changed or changed.model != model:
        raise CannotGoLiveError("its request does not name a model that could be replaced")
    return changed
