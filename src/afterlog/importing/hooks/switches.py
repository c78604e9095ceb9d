"""Why an agent that is started in this folder would skip hooks that are installed."""

import hashlib
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from afterlog.config.settings import Settings, project_root
from afterlog.formats.agent_ids import CLAUDE_CODE, CODEX, GEMINI_CLI
from afterlog.importing.hooks.jsonc import Document

_ON_A_MAC = sys.platform == "darwin"
_SUPPORT = Path("/Library/Application Support")
SYSTEM_FOLDERS = {
    CLAUDE_CODE: _SUPPORT / "ClaudeCode" if _ON_A_MAC else Path("/etc/claude-code"),
    CODEX: Path("/etc/codex"),
    GEMINI_CLI: _SUPPORT / "GeminiCli" if _ON_A_MAC else Path("/etc/gemini-cli"),
}


class Hook(NamedTuple):
    """One of afterlog's handlers, with its place in the agent's settings."""

    event: str
    group: int
    position: int
    handler: dict[str, Any]


class Obstacle(NamedTuple):
    """The state stays `installed` for one that the agent will itself ask the user about."""

    state: Literal["installed", "switched off", "not trusted"]
    reason: str


def obstacle(agent: str, file: Path, hooks: Sequence[Hook]) -> Obstacle | None:
    """The first thing that stops recording. `file` is the one that holds the hooks."""
    if not Settings.load().enabled:
        return Obstacle("switched off", "AFTERLOG is off in this environment.")
    find = {CLAUDE_CODE: _claude_code, CODEX: _codex, GEMINI_CLI: _gemini_cli}[agent]
    return next(find(file, hooks, SYSTEM_FOLDERS[agent]), None)


def _claude_code(file: Path, hooks: Sequence[Hook], system: Path) -> Iterator[Obstacle]:
    managed = [system / "managed-settings.json", *sorted(system.glob("managed-settings.d/*.json"))]
    project = Path.cwd() / ".claude"
    files = [file, project / "settings.json", project / "settings.local.json", *managed]
    yield from _switch(files, "disableAllHooks", True)
    yield from _switch(managed, "allowManagedHooksOnly", True)
    locked, where = _setting(managed, "strictPluginOnlyCustomization")
    if locked is True or (isinstance(locked, list) and "hooks" in locked):
        yield Obstacle("switched off", f"strictPluginOnlyCustomization covers hooks in {where}.")
    value, where = _setting(files, "env", "AFTERLOG")
    if where and not Settings.load(environ={"AFTERLOG": str(value)}).enabled:
        yield Obstacle("switched off", f"env.AFTERLOG is off in {where}.")


def _codex(file: Path, hooks: Sequence[Hook], system: Path) -> Iterator[Obstacle]:
    config, required = file.with_name("config.toml"), system / "requirements.toml"
    cwd = Path.cwd()
    root = project_root(cwd)
    files = [system / "config.toml", config]
    for folder in (one for one in (*reversed(cwd.parents), cwd) if one.is_relative_to(root)):
        levels = (_setting([config], "projects", str(one), "trust_level") for one in (folder, root))
        if next((level for level, _ in levels if level), None) == "trusted":
            files.append(folder / ".codex" / "config.toml")
    files += [system / "managed_config.toml", required]
    feature = "hooks" if _setting(files, "features", "hooks")[1] else "codex_hooks"  # its old name
    yield from _switch(files, f"features.{feature}", False)
    yield from _switch([required], "allow_managed_hooks_only", True)

    folder = file.parent.resolve() if os.environ.get("CODEX_HOME") else file.parent
    disabled, untrusted = [], []
    for hook in hooks:
        event = re.sub(r"\B([A-Z])", r"_\1", hook.event).lower()
        key = ("hooks", "state", f"{folder / file.name}:{event}:{hook.group}:{hook.position}")
        if _setting([config], *key, "enabled")[0] is False:
            disabled.append(hook.event)
        elif _setting([config], *key, "trusted_hash")[0] != _codex_hash(event, hook.handler):
            untrusted.append(hook.event)
    remedy = "Start Codex and run /hooks."
    if disabled:
        yield Obstacle("switched off", f"Disabled in {config}: {', '.join(disabled)}. {remedy}")
    if untrusted:
        which = "them" if len(untrusted) == len(hooks) else ", ".join(untrusted)
        yield Obstacle("not trusted", f"You have not yet trusted {which}. {remedy}")


def _codex_hash(event: str, handler: Mapping[str, Any]) -> str:
    """Codex keeps this hash of a hook that the user trusts, so that any change needs new trust."""
    hook = {"event_name": event, "hooks": [{"async": False, **handler}]}
    text = json.dumps(hook, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _gemini_cli(file: Path, hooks: Sequence[Hook], system: Path) -> Iterator[Obstacle]:
    overrides = _path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH", system / "settings.json")
    defaults = _path_in(
        "GEMINI_CLI_SYSTEM_DEFAULTS_PATH", overrides.parent / "system-defaults.json"
    )
    files = [defaults, file, Path.cwd() / ".gemini" / "settings.json", overrides]
    yield from _switch(files, "hooksConfig.enabled", False)
    names = [hook.handler.get("name") or hook.handler["command"] for hook in hooks]
    for one in files:  # the lists add up
        disabled, _ = _setting([one], "hooksConfig", "disabled")
        if isinstance(disabled, list) and any(name in disabled for name in names):
            reason = f"hooksConfig.disabled names them in {one}. Run /hooks enable afterlog."
            yield Obstacle("switched off", reason)

    told = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if told == "false" or os.environ.get("GEMINI_RESTRICTED_MODE") == "true":
        yield Obstacle("not trusted", "The environment tells Gemini CLI to trust no folder.")
    asks = _setting([defaults, file, overrides], "security", "folderTrust", "enabled")[0]
    if told != "true" and asks is not False:
        rules = _path_in("GEMINI_CLI_TRUSTED_FOLDERS_PATH", file.with_name("trustedFolders.json"))
        if (level := _gemini_trust_level(_read(rules))) == "DO_NOT_TRUST":
            yield Obstacle("not trusted", f"{rules} does not trust this folder. Run /permissions.")
        elif level is None:
            yield Obstacle("installed", "They run in this folder once you trust it in Gemini CLI.")


def _gemini_trust_level(rules: Mapping[str, Any]) -> Any:
    """The longest rule that covers the working folder decides."""
    for path in sorted(rules, key=len, reverse=True):
        folder = Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)
        if Path.cwd().is_relative_to(os.path.realpath(folder)):
            return rules[path]
    return None


def _switch(files: Sequence[Path], name: str, off: bool) -> Iterator[Obstacle]:
    value, where = _setting(files, *name.split("."))
    if value is off:
        yield Obstacle("switched off", f"{name} is {json.dumps(off)} in {where}.")


def _setting(files: Sequence[Path], *keys: str) -> tuple[Any, Path | None]:
    """A nested key's value in the last of the files that has it, and that file."""
    for file in reversed(files):
        value: Any = _read(file)
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value, file
    return None, None


def _read(file: Path) -> dict[str, Any]:
    """A file that is missing or broken sets nothing. The agent itself reports a broken one."""
    try:
        text = file.read_text(encoding="utf-8-sig")
        value = tomllib.loads(text) if file.suffix == ".toml" else Document(text).value()
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _path_in(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)
