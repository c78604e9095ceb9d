"""Sending Codex's model calls through the proxy. It ignores `OPENAI_BASE_URL`, so this takes `-c`.

Over a WebSocket Codex sends only what is new. Refused one, it sends whole requests over HTTP.
"""

import json
import tomllib
from collections.abc import Mapping
from typing import Any

from afterlog.formats.agents.codex import config_folder
from afterlog.formats.agents.codex.settings import SYSTEM_FOLDER
from afterlog.formats.agents.hook_settings import read_settings
from afterlog.formats.base_urls import OPENAI
from afterlog.formats.dotenv import read_dotenv
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.redirection import CannotRedirectError, Launch, Redirect
from afterlog.formats.usage import value_at

_CHATGPT = "https://chatgpt.com/backend-api/codex"
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}


def _apply(launch: Launch) -> None:
    launch.network.pop("NODE_TLS_REJECT_UNAUTHORIZED", None)  # its client is not Node's
    launch.network |= read_dotenv(config_folder() / ".env")
    managed = read_settings(SYSTEM_FOLDER / "managed_config.toml")
    layers = [*_saved_settings(launch), *_overrides(launch), managed]

    def setting(key: str) -> Any:
        return next(filter(None, (value_at(layer, key) for layer in reversed(layers))), None)

    provider = setting("model_provider") or "openai"
    if "--oss" in launch.arguments():
        provider = launch.option("--local-provider") or setting("oss_provider")
        if not provider:
            raise CannotRedirectError("Give Codex a --local-provider.")
    if provider in _LOCAL_PORTS:
        port = launch.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[provider]
        url = launch.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        launch.environ["CODEX_OSS_BASE_URL"] = launch.route(url)
        return
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    if value_at(managed, key):
        raise CannotRedirectError(f"Codex's managed settings fix {key}.")
    url = setting(key)
    if "bedrock" in provider or not (url or provider == "openai"):
        raise CannotRedirectError(f"Codex's provider {provider} has no base_url to replace.")
    local = launch.route(url or OPENAI, None if url else _by_login, refuse_websockets=True)
    # The last `-c` wins, and those after a subcommand replace all that come before it.
    ends = [words.stop for words, _ in launch.options("-c", "--config")]
    at = max(ends, default=launch.first_argument)
    launch.argv[at:at] = ["-c", f"{key}={json.dumps(local)}"]


def _by_login(url: str, headers: Mapping[str, str]) -> str:
    """A ChatGPT login has a server of its own. It may be in the keyring, so the request tells."""
    return url.replace(OPENAI, _CHATGPT, 1) if "chatgpt-account-id" in headers else url


def _saved_settings(launch: Launch) -> list[dict[str, Any]]:
    """Return the files' settings, later ones first in rank. A project's may not choose a server."""
    layers = [read_settings(SYSTEM_FOLDER / "config.toml")]
    if "--ignore-user-config" not in launch.arguments():
        layers.append(user := read_settings(config_folder() / "config.toml"))
        if profile := launch.option("-p", "--profile") or user.get("profile"):
            layers.append(value_at(user, f"profiles.{profile}") or {})  # as older versions have it
            layers.append(read_settings(config_folder() / f"{profile}.config.toml"))
    return layers


def _overrides(launch: Launch) -> list[dict[str, Any]]:
    """Return each `-c KEY=VALUE` as nested settings. A value that is not TOML is text."""
    layers = []
    for _, text in launch.options("-c", "--config"):
        key, _, given = (part.strip() for part in text.partition("="))
        try:
            value = tomllib.loads(f"value = {given}")["value"]
        except ValueError:
            value = given.strip("\"'")
        for name in reversed(key.split(".")):
            value = {name: value}
        layers.append(value)
    return layers


def _session(request: ModelRequest) -> str | None:
    headers = request.headers
    is_codex = "codex" in headers.get("originator", "")
    return headers.get("session-id") or headers.get("session_id") if is_codex else None


REDIRECT = Redirect(("codex",), _apply, lambda: _session)
