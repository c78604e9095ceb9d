"""Codex's settings: what turns hooks off, and whether the user has trusted them."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from afterlog.formats.agents.codex import config_folder
from afterlog.formats.agents.hook_settings import (
    HookSettings,
    Installation,
    Obstacle,
    check_switch,
    find_setting,
)

SYSTEM_FOLDER = Path("/etc/codex")


def _find_obstacles(installation: Installation) -> Iterator[Obstacle]:
    config = installation.file.with_name("config.toml")
    requirements = SYSTEM_FOLDER / "requirements.toml"
    files = [
        SYSTEM_FOLDER / "config.toml",
        config,
        *_trusted_project_configs(config, installation.project_root),
        SYSTEM_FOLDER / "managed_config.toml",
        requirements,
    ]
    # The feature used to be called `codex_hooks`.
    feature = "hooks" if find_setting(files, "features", "hooks").file else "codex_hooks"
    yield from check_switch(files, f"features.{feature}", off_when=False)
    yield from check_switch([requirements], "allow_managed_hooks_only", off_when=True)
    yield from _check_each_hook(installation, config)


def _trusted_project_configs(config: Path, root: Path) -> Iterator[Path]:
    """Yield the config file of each trusted folder, from the project root to the working folder."""

    def trust_level(folder: Path) -> Any:
        return find_setting([config], "projects", str(folder), "trust_level").value

    for folder in (*reversed(Path.cwd().parents), Path.cwd()):
        if folder.is_relative_to(root) and (trust_level(folder) or trust_level(root)) == "trusted":
            yield folder / ".codex" / "config.toml"


def _check_each_hook(installation: Installation, config: Path) -> Iterator[Obstacle]:
    """Yield obstacles for the hooks that the user has disabled or has not yet trusted."""
    file = installation.file
    if os.environ.get("CODEX_HOME"):
        file = file.parent.resolve() / file.name
    disabled, untrusted = [], []
    for hook in installation.hooks:
        event = re.sub(r"\B([A-Z])", r"_\1", hook.event).lower()  # in snake case
        keys = ("hooks", "state", f"{file}:{event}:{hook.group}:{hook.position}")
        if find_setting([config], *keys, "enabled").value is False:
            disabled.append(hook.event)
        elif find_setting([config], *keys, "trusted_hash").value != _hash(event, hook.handler):
            untrusted.append(hook.event)
    remedy = "Start Codex and run /hooks."
    if disabled:
        yield Obstacle("switched off", f"Disabled in {config}: {', '.join(disabled)}. {remedy}")
    if untrusted:
        which = "them" if len(untrusted) == len(installation.hooks) else ", ".join(untrusted)
        yield Obstacle("not trusted", f"You have not yet trusted {which}. {remedy}")


def _hash(event: str, handler: Mapping[str, Any]) -> str:
    """Return the hash that Codex saves of a trusted hook, so that any change needs new trust."""
    hook = {"event_name": event, "hooks": [{"async": False, **handler}]}
    text = json.dumps(hook, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


HOOK_SETTINGS = HookSettings(
    program="codex",
    file=lambda: config_folder() / "hooks.json",
    timeout=3,  # seconds, the most that Codex allows at the end of a session
    find_obstacles=_find_obstacles,
    next_step="Codex skips new hooks until you trust them: start it and run /hooks.",
)
