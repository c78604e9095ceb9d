"""Reaching a server as the program would: through its proxy, and with its certificates."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import certifi
from yarl import URL

from afterlog.formats.redirection import CannotRedirectError

_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"),
)


class Network:
    """The proxy and certificate settings in a program's variables.

    Raises:
        CannotRedirectError: They name a kind of proxy that is not supported.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables
        self._proxies = {scheme: self._proxy_for(scheme) for scheme in ("http", "https")}
        self._exempt = self._either_case("no_proxy")

    def options(self, url: URL) -> dict[str, Any]:
        """Return aiohttp's `proxy` and `ssl` arguments for a request."""
        proxy = self._proxies[url.scheme]
        return {
            "proxy": None if not proxy or self._is_exempt(url) else proxy,
            "ssl": self._tls if url.scheme == "https" else True,
        }

    def _either_case(self, name: str) -> str:
        return self._variables.get(name) or self._variables.get(name.upper(), "")

    def _proxy_for(self, scheme: str) -> str | None:
        proxy = self._either_case(f"{scheme}_proxy") or self._either_case("all_proxy")
        if proxy.startswith("socks"):
            raise CannotRedirectError("A SOCKS proxy is not supported.")
        return f"http://{proxy}" if proxy and "://" not in proxy else proxy

    def _is_exempt(self, url: URL) -> bool:
        entries = self._exempt.replace(",", " ").split()
        for entry in entries:
            with suppress(ValueError):
                if ip_address(url.host or "") in ip_network(entry, strict=False):
                    return True
        names = ",".join(entry.removeprefix("*") for entry in entries)
        return "*" in entries or proxy_bypass_environment(f"{url.host}:{url.port}", {"no": names})

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Trust what the system and Mozilla trust, and any certificates that a variable adds."""
        variables = self._variables
        context = ssl.create_default_context()
        for path in filter(None, [certifi.where(), *map(variables.get, _CERTIFICATE_VARIABLES)]):
            with suppress(OSError):  # then a server that needs it fails, with a clear error
                context.load_verify_locations(*(None, path) if os.path.isdir(path) else (path,))
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Node accepts company CAs that fail this
        if certificate := variables.get("CLAUDE_CODE_CLIENT_CERT"):
            passphrase = variables.get("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "")
            context.load_cert_chain(
                certificate, variables.get("CLAUDE_CODE_CLIENT_KEY"), passphrase
            )
        if variables.get("NODE_TLS_REJECT_UNAUTHORIZED") == "0":
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
