"""Which privacy settings apply to a session, given the folder that it began in."""

import os
from pathlib import Path

from msgspec.structs import replace

from afterlog.config.settings import Settings


def is_local(folder: str) -> bool:
    """A path from another kind of system must not be looked up from the working folder."""
    return os.path.isabs(folder) and "\0" not in folder


def project_files(folder: str | None) -> tuple[Path, ...] | None:
    """The settings files that apply in a folder: the user's, and its project's.

    None if the folder is not on this machine, and no folder above it has settings.
    """
    if not (folder and is_local(folder)):
        return None
    files = Settings.load(cwd=Path(folder)).files
    has_own = any(Path(folder).is_relative_to(file.parent) for file in files)
    return files if has_own or os.path.isdir(folder) else None


def with_files(settings: Settings, *groups: tuple[Path, ...]) -> Settings:
    """The settings with these files in place of their own."""
    return replace(settings, files=tuple(dict.fromkeys(file for group in groups for file in group)))
