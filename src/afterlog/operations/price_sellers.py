"""Finding whose price a call pays: its host's, its model's maker's, or nobody's.

Every name here is in lower case.
"""

import re
from contextlib import suppress
from ipaddress import ip_address

from genai_prices.data import providers
from genai_prices.data_snapshot import DataSnapshot, find_provider_by_id
from genai_prices.types import ModelInfo, Provider

# Not the library's current snapshot: a host program may have told it to download another.
_BUNDLED = DataSnapshot(providers, from_auto_update=False)
# Other names for providers, where the library would not know them or would mistake them.
_PROVIDERS = {
    **dict.fromkeys(("az.ai.inference", "az.ai.openai", "azure.ai.inference"), "azure"),
    **dict.fromkeys(("azure.ai.openai", "azure-openai", "azure-openai-responses"), "azure"),
    "azure_ai": "azure",
    "fireworks-ai": "fireworks",
    "fireworks_ai": "fireworks",
    "gcp.gen_ai": "google",
    "togetherai": "together",
    "x_ai": "x-ai",
}
_OPEN_MAKERS = ("openai", "google", "meta", "mistral", "moonshotai", "deepseek", "zai")
_CLIENTS = ("openai", "anthropic")
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon)\.")
_LOCAL_RUNTIME = re.compile(r"ollama|lm[-_ ]?studio|llama[-_.]?cpp|(hosted_)?vllm|mlx|oss$|local$")
_LOCAL_NAME = re.compile(r"[^.]+|.*\.(local|localhost|internal|lan)")
_PROXY_NAME = re.compile(r"litellm|proxy|gateway|router")
_OPEN_WEIGHTS = re.compile(
    r"gpt-oss|llama|qw(en|q)|gemma|(mi[sx]|dev|mini)[st]?tral|deepseek|phi-?\d|glm|kimi|granite"
    r"|nemotron|olmo|smollm|nomic|\.gguf$|:(latest|\d+(\.\d+)?b)"
)
_SOLD_ONLY = re.compile(r"deepseek-(chat|reasoner)|-latest$|qwen.*-(max|plus|turbo|flash)")
"""Names in those families that only their makers' APIs have."""


def is_self_hosted(model: str, provider: str | None, server: str | None) -> bool:
    """Return whether the model ran on the user's own machines, where it is free.

    A server on this machine may be a proxy, so that alone is not enough.
    """
    prefix, _, name = model.partition("/")
    if model.endswith("cloud") or "ollama.com" in (server or "") or "cloud" in (provider or ""):
        return False
    if _LOCAL_RUNTIME.match(provider or "") or (name and _LOCAL_RUNTIME.match(prefix)):
        return True
    return bool(server and _is_local(server)) and _has_open_weights(model) and not _route(model)


def find_listing(
    model: str, provider: str | None, server: str | None
) -> tuple[Provider, ModelInfo] | None:
    """Return the provider whose prices apply and its entry for the model, or None.

    An unlisted host or provider is taken for a proxy to the model's maker, unless the model has
    open weights: then anyone may serve it, at any price.
    """
    model = model.removeprefix("models/")
    at_server = server and _at(server)
    # The provider of a call to another server may only be the maker of the client.
    host = at_server or (None if server and provider in _CLIENTS else _named(provider))
    if host and (listed := _entry(host, model)):
        return host, listed
    if (route := _route(model, provider)) and not host:
        return find_listing(model.partition("/")[2], route.id, None)
    if (provider or server) and _has_open_weights(model):
        return None
    maker = "aws" if _BEDROCK_ID.match(model) else None
    for name in (model, model.rpartition("/")[2]):
        with suppress(LookupError):
            return _BUNDLED.find_provider_model(name, None, maker or "litellm", None)
    return None


def _entry(host: Provider, model: str) -> ModelInfo | None:
    """Return a host's entry for a model, whose name may begin with a route such as `openai/`."""
    parts = model.split("/")
    names = ("/".join(parts[start:]) for start in range(min(len(parts), 3)))
    entries = (host.find_model(name, all_providers=providers) for name in names)
    return next(filter(None, entries), None)


def _route(model: str, provider: str | None = None) -> Provider | None:
    """Return the host that a name such as `groq/llama-3.3-70b` sends a call to.

    In `openai/gpt-oss-20b`, the prefix is only the model's maker, except to LiteLLM.
    """
    prefix, _, name = model.partition("/")
    host = _named(prefix) if name else None
    return host if host and (provider == "litellm" or host.id not in _OPEN_MAKERS) else None


def _named(provider: str | None) -> Provider | None:
    """Return the provider of this name. Some clients add the API to it, as in `groq.chat`."""
    if not provider:
        return None
    name = _PROVIDERS.get(provider, provider)
    return find_provider_by_id(providers, name) or find_provider_by_id(
        providers, name.partition(".")[0]
    )


def _at(server: str) -> Provider | None:
    url = server if "://" in server else f"https://{server}/"
    return next((host for host in providers if re.match(host.api_pattern, url)), None)


def _has_open_weights(model: str) -> bool:
    return bool(_OPEN_WEIGHTS.search(model)) and not _SOLD_ONLY.search(model)


def _is_local(server: str) -> bool:
    try:
        return ip_address(server).is_private
    except ValueError:
        return bool(_LOCAL_NAME.fullmatch(server)) and not _PROXY_NAME.search(server)
