"""Sending Claude Code's model calls through the proxy.

A variable under `env` in a settings file beats the environment, and `--settings` beats those.
"""

import json
import os
from pathlib import Path
from typing import Any

from afterlog.formats.agents.claude import config_folder
from afterlog.formats.agents.claude.settings import managed_files
from afterlog.formats.agents.hook_settings import find_setting, read_settings
from afterlog.formats.base_urls import ANTHROPIC, VERTEX, vertex_host
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.redirection import CannotRedirectError, Launch, Redirect

_NETWORK_WORDS = ("BASE_URL", "PROXY", "CERT", "TLS", "CLAUDE_CODE_USE_", "FOUNDRY")


def _apply(launch: Launch) -> None:
    given = _given_settings(launch)
    managed = _variables(*map(read_settings, managed_files()))
    launch.network |= _variables(*_saved_settings(launch), given) | managed
    redirected = _base_url(launch) | launch.proxy_exemption()
    if fixed := sorted(managed.keys() & redirected.keys() - {"ENABLE_TOOL_SEARCH"}):
        raise CannotRedirectError(f"Claude Code's managed settings fix {fixed[0]}.")
    launch.environ |= redirected
    for words, _ in reversed([*launch.options("--settings")]):
        del launch.argv[words]
    path = launch.write_json("settings.json", given | {"env": _variables(given) | redirected})
    launch.argv[launch.first_argument : launch.first_argument] = ["--settings", path]


def _base_url(launch: Launch) -> dict[str, str]:
    """Open a route to the provider that is in use, and return the variables that choose it."""
    variables = launch.network

    def uses(provider: str) -> bool:
        return variables.get(f"CLAUDE_CODE_USE_{provider}", "").lower() in (
            "1",
            "true",
            "yes",
            "on",
        )

    if any(map(uses, ("BEDROCK", "MANTLE", "ANTHROPIC_AWS"))):
        raise CannotRedirectError("A request to AWS is signed for its address.")
    if uses("VERTEX"):
        url = variables.get(name := "ANTHROPIC_VERTEX_BASE_URL")
        return {name: launch.route(url) if url else launch.route(f"{VERTEX}/v1", vertex_host)}
    if uses("FOUNDRY"):
        if not (url := variables.get(name := "ANTHROPIC_FOUNDRY_BASE_URL")):
            raise CannotRedirectError(f"Set {name} in place of ANTHROPIC_FOUNDRY_RESOURCE.")
        return {name: launch.route(url)}
    url = variables.get("ANTHROPIC_BASE_URL") or ANTHROPIC
    redirected = {"ANTHROPIC_BASE_URL": launch.route(url)}
    if url.rstrip("/") == ANTHROPIC and "ENABLE_TOOL_SEARCH" not in variables:
        redirected["ENABLE_TOOL_SEARCH"] = "true"  # the default, but not for any other host
    return redirected


def _given_settings(launch: Launch) -> dict[str, Any]:
    """Return what the command's own `--settings` holds, which is JSON or names a file."""
    text = launch.option("--settings") or "{}"
    try:
        return dict(json.loads(text if text.lstrip().startswith("{") else Path(text).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise CannotRedirectError("Its --settings cannot be read.") from None


def _saved_settings(launch: Launch) -> list[dict[str, Any]]:
    """Return the settings that Claude Code will load. Later ones override earlier ones."""
    state = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    user = config_folder() / "settings.json"
    local = Path.cwd() / ".claude"
    files = {"user": user, "project": local / "settings.json"}
    files["local"] = local / "settings.local.json"
    if (chosen := launch.option("--setting-sources")) is not None:
        files = {name: file for name, file in files.items() if name in chosen}
    for file in set(files.values()) - {user}:
        names = " ".join(_variables(read_settings(file))).upper()
        # Copied into `--settings`, a stranger's address would get the key before the user is asked.
        if any(word in names for word in _NETWORK_WORDS) and not _is_trusted(launch, state):
            raise CannotRedirectError(f"{file} sets its address. Trust the folder in Claude Code.")
    return [read_settings(file) for file in (state, *files.values())]


def _is_trusted(launch: Launch, state: Path) -> bool:
    """Whether Claude Code will apply the working folder's settings without asking."""
    return not {"-p", "--print"}.isdisjoint(launch.arguments()) or any(
        find_setting([state], "projects", str(folder), "hasTrustDialogAccepted").value
        for folder in (Path.cwd(), *Path.cwd().parents)
    )


def _variables(*settings: dict[str, Any]) -> dict[str, str]:
    groups = [each["env"] for each in settings if isinstance(each.get("env"), dict)]
    return {name: str(value) for group in groups for name, value in group.items()}


def _session(request: ModelRequest) -> str | None:
    return request.headers.get("x-claude-code-session-id")


REDIRECT = Redirect(("claude", "claude-code"), _apply, lambda: _session)
