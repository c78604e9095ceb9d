"""What a model span's data says about its price: who served the call, and on what terms.

Calls are added up by both, so each is packed into one string.
"""

from typing import Any, NamedTuple

from afterlog.model.records import MAX_COUNT

USUAL_REGIONS = (None, "", "global", "not_available")
TERM_FIELDS = frozenset({"speed", "service_tier", "inference_geo", "surcharge"})

_USUAL_TIERS = (None, "standard", "default", "auto", "on_demand")
_ANY_SERVER = (None, "openai", "anthropic", "ollama")
"""A call is often said to be theirs only because their client made it."""


class Terms(NamedTuple):
    """What makes a call's rates differ from the usual ones.

    Attributes:
        tier: A class of service, such as `fast` or `batch`.
        region: Where the model had to run.
        surcharge: Something that costs extra, and has no listed price.
    """

    tier: str | None = None
    region: str | None = None
    surcharge: str | None = None


def seller_of(data: dict[str, Any]) -> str | None:
    """Return a call's provider, with `@` and the server's host name if that may be another's."""
    provider = _text(data, "provider")
    server = _text(data, "server") or _text(data, "server.address")
    if server and provider in _ANY_SERVER and server != f"api.{provider}.com":
        return f"{provider or ''}@{server}"
    return provider


def split_seller(seller: str | None) -> tuple[str | None, str | None]:
    """Return the provider and the server in a result of `seller_of`."""
    provider, _, server = (seller or "").partition("@")
    return provider or None, server or None


def terms_of(data: dict[str, Any]) -> str | None:
    """Return a call's terms, such as `fast, in us, with audio`. None for the usual ones."""
    if TERM_FIELDS.isdisjoint(data):
        return None
    tiers = (_text(data, "speed"), _text(data, "service_tier"))
    region, surcharge = _text(data, "inference_geo"), _text(data, "surcharge")
    parts = (
        next((tier for tier in tiers if tier not in _USUAL_TIERS), None),
        region not in USUAL_REGIONS and f"in {region}",
        surcharge and f"with {surcharge}",
    )
    return ", ".join(part for part in parts if part) or None


def split_terms(terms: str | None) -> Terms:
    """Return the parts of a result of `terms_of`."""
    rest, _, surcharge = f", {terms or ''}".lower().partition(", with ")
    tier, _, region = rest.partition(", in ")
    return Terms(tier.removeprefix(", ") or None, region or None, surcharge or None)


def web_searches(data: dict[str, Any]) -> int:
    """Return how many web searches the server made for a call."""
    count = data.get("web_searches")
    return count if type(count) is int and 0 < count <= MAX_COUNT else 0


def _text(data: dict[str, Any], key: str) -> str | None:
    value = data.get(key)
    return value if type(value) is str and value else None
