"""The registry of formats that import reads. Each is loaded only when it is tried, in order."""

from functools import cache
from importlib import import_module
from pathlib import Path

from afterlog.formats.agents import PACKAGES, module_name
from afterlog.formats.base import Format

_AGENT_MODULES = {package: module_name(agent, "reader") for agent, package in PACKAGES.items()}
MODULES = _AGENT_MODULES | {
    "native": "afterlog.importing.native",
    "acolyte": "afterlog.formats.acolyte",
    "kyro": "afterlog.formats.kyro",
    "otlp": "afterlog.formats.otlp",
    "reach": "afterlog.formats.reach",
    "vawe": "afterlog.formats.vawe",
}
"""The module that has each `FORMAT`, by the key under which a store keeps an import's progress."""

_TRIED_FIRST = ("qwen",)
"""A Qwen Code transcript that has no message yet would pass for Claude Code's."""


def detect_format(path: Path, head: bytes) -> str | None:
    """Return the key of the first format that recognises a file, given its first bytes."""
    keys = dict.fromkeys((*_TRIED_FIRST, *MODULES))
    return next((key for key in keys if _load(key).recognises(path, head)), None)


def load_format(key: str) -> Format | None:
    """Return the format with this key, or None if this release has no such format."""
    return _load(key) if key in MODULES else None


def companions(*, agents_only: bool) -> tuple[str, ...]:
    """Return the companion suffixes of all formats, or only of the coding agents' formats."""
    keys = _AGENT_MODULES if agents_only else MODULES
    return tuple(dict.fromkeys(suffix for key in keys for suffix in _load(key).companions))


@cache
def _load(key: str) -> Format:
    file_format: Format = import_module(MODULES[key]).FORMAT
    return file_format
