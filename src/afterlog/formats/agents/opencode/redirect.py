"""Sending OpenCode's model calls through the proxy.

A provider's address is its `options.baseURL`, or else the one in OpenCode's catalog of models, or
else its client library's. `OPENCODE_CONFIG_CONTENT` overrides every settings file.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from afterlog.formats.agents import path_from_variable
from afterlog.formats.agents.hook_settings import read_settings
from afterlog.formats.agents.jsonc import Document
from afterlog.formats.agents.opencode import AGENT
from afterlog.formats.base_urls import GEMINI, redirect_usual_variables
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.redirection import CannotRedirectError, Launch, Redirect
from afterlog.formats.usage import value_at

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_NAMES = ("opencode.json", "opencode.jsonc")
_VARIABLE = re.compile(r"\{env:([^}]+)\}|\$\{([^}]+)\}")
_GOOGLE: dict[str, Any] = {"api": f"{GEMINI}/v1beta", "env": ["GOOGLE_GENERATIVE_AI_API_KEY"]}


def _apply(launch: Launch) -> None:
    try:
        content = dict(Document(launch.environ.get(_CONTENT, "")).value())
    except (ValueError, TypeError):
        raise CannotRedirectError(f"{_CONTENT} is not a JSON object.") from None
    layers = [*map(read_settings, _settings_files(launch)), content]
    for name, template in _base_urls(layers).items():
        url = _VARIABLE.sub(lambda match: os.environ.get(match[1] or match[2], "{}"), template)
        if "{" in url or "bedrock" in name:
            launch.notes.append(f"OpenCode's provider {name} cannot be redirected.")
        else:
            provider = content.setdefault("provider", {}).setdefault(name, {})
            provider.setdefault("options", {})["baseURL"] = launch.route(url)
    launch.environ[_CONTENT] = json.dumps(content)
    redirect_usual_variables(launch)


def _settings_files(launch: Launch) -> list[Path]:
    """Return the files that OpenCode loads. Later ones override earlier ones."""
    user = path_from_variable("XDG_CONFIG_HOME", "~/.config") / "opencode"
    named = (Path(word).absolute() for word in launch.arguments()[:1] if os.path.isdir(word))
    start = Path(launch.option("--dir") or next(named, ".")).resolve()
    project: list[Path] = []
    for folder in (
        () if os.environ.get("OPENCODE_DISABLE_PROJECT_CONFIG") else (start, *start.parents)
    ):
        project.append(folder)
        if (folder / ".git").exists():
            break
    folders = [*reversed(project), *(folder / ".opencode" for folder in (*project, Path.home()))]
    if extra := os.environ.get("OPENCODE_CONFIG_DIR"):
        folders.append(Path(extra))
    return [
        *(user / name for name in ("config.json", *_NAMES)),
        Path(os.environ.get("OPENCODE_CONFIG") or os.devnull),
        *(folder / name for folder in folders for name in _NAMES),
    ]


def _base_urls(layers: list[dict[str, Any]]) -> dict[str, str]:
    """Return the address of each provider in use. Naming any other would switch it on."""
    configured: dict[str, list[Any]] = {}
    for layer in layers:
        for name, provider in (layer.get("provider") or {}).items():
            configured.setdefault(name, []).insert(0, provider)
    logins = read_settings(AGENT.transcript_folders()[0] / "auth.json")
    catalog = {"google": _GOOGLE} | _catalog()
    urls = {}
    for name in configured.keys() | catalog.keys():
        listed, given = catalog.get(name, {}), configured.get(name, [])
        has_key = name in logins or any(map(os.environ.get, listed.get("env", ())))
        # A login's plug-in chooses the address, as does a model that has one of its own.
        is_plain = value_at(logins.get(name), "type") in (None, "api") and not any(
            value_at(model, "provider.api")
            for provider in (listed, *given)
            for model in (provider.get("models") or {}).values()
        )
        choices = [value_at(provider, "options.baseURL") for provider in given]
        if is_plain and (given or has_key or name == "opencode"):
            choices += [provider.get("api") for provider in (*given, listed)]
        if url := next(filter(None, choices), None):
            urls[name] = url
    return urls


def _catalog() -> dict[str, Any]:
    """Return the providers with an address, from the copy of models.dev that OpenCode keeps."""
    cache = path_from_variable("XDG_CACHE_HOME", "~/.cache") / "opencode" / "models.json"
    try:
        providers = json.loads(path_from_variable("OPENCODE_MODELS_PATH", cache).read_bytes())
    except (OSError, ValueError):
        return {}
    return {name: provider for name, provider in providers.items() if provider.get("api")}


def _session(request: ModelRequest) -> str | None:
    headers = request.headers
    if "opencode" not in headers.get("user-agent", ""):
        return None
    names = ("x-parent-session-id", "x-session-id", "x-opencode-session")
    return next(filter(None, map(headers.get, names)), None)


REDIRECT = Redirect(("opencode", "opencode-ai"), _apply, lambda: _session, has_reply_ids=False)
