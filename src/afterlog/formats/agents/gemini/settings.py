"""Gemini CLI's settings: what turns hooks off, and whether the working folder is trusted."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from afterlog.formats.agents import path_from_variable
from afterlog.formats.agents.gemini.environment import config_folder
from afterlog.formats.agents.hook_settings import (
    HookSettings,
    Installation,
    Obstacle,
    check_switch,
    find_setting,
    read_settings,
)

SYSTEM_FOLDER = Path(
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)


def system_files() -> tuple[Path, Path]:
    """Return the machine's two settings files: its defaults, and what overrides the user's."""
    overrides = path_from_variable(
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH", SYSTEM_FOLDER / "settings.json"
    )
    defaults = path_from_variable(
        "GEMINI_CLI_SYSTEM_DEFAULTS_PATH", overrides.parent / "system-defaults.json"
    )
    return defaults, overrides


def _find_obstacles(installation: Installation) -> Iterator[Obstacle]:
    defaults, overrides = system_files()
    files = [defaults, installation.file, Path.cwd() / ".gemini" / "settings.json", overrides]
    yield from check_switch(files, "hooksConfig.enabled", off_when=False)
    names = [hook.handler.get("name") or hook.handler["command"] for hook in installation.hooks]
    for file in files:  # these lists add up instead of overriding each other
        disabled = find_setting([file], "hooksConfig", "disabled").value
        if isinstance(disabled, list) and any(name in disabled for name in names):
            failure_reason = (
                f"hooksConfig.disabled names them in {file}. Run /hooks enable afterlog."
            )
            yield Obstacle("switched off", failure_reason)
    yield from check_folder_trust([defaults, installation.file, overrides])


def check_folder_trust(files: list[Path]) -> Iterator[Obstacle]:
    """Yield an obstacle unless the working folder is known to be trusted."""
    forced = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if forced == "false" or os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
        yield Obstacle("not trusted", "The environment tells Gemini CLI to trust no folder.")
    if forced == "true" or find_setting(files, "security", "folderTrust", "enabled").value is False:
        return
    rules = path_from_variable(
        "GEMINI_CLI_TRUSTED_FOLDERS_PATH", config_folder() / "trustedFolders.json"
    )
    level = _trust_level(read_settings(rules))
    if level == "DO_NOT_TRUST":
        yield Obstacle("not trusted", f"{rules} does not trust this folder. Run /permissions.")
    elif level is None:
        yield Obstacle("installed", "They run in this folder once you trust it in Gemini CLI.")


def _trust_level(rules: Mapping[str, Any]) -> Any:
    """Return the level in the longest rule that covers the working folder, if any does."""
    for path in sorted(rules, key=len, reverse=True):
        folder = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
        if Path.cwd().is_relative_to(os.path.realpath(folder)):
            return rules[path]
    return None


HOOK_SETTINGS = HookSettings(
    program="gemini",
    file=lambda: config_folder() / "settings.json",
    timeout=3000,  # milliseconds
    find_obstacles=_find_obstacles,
    handler_fields={"name": "afterlog"},
    next_step="Gemini CLI runs hooks only in folders that you trust, from its next start.",
)
