"""Finding the privacy settings for a session, from the folder that it began in."""

import os
from pathlib import Path

from msgspec.structs import replace

from afterlog.config.settings import Settings


def is_local(folder: str) -> bool:
    """Return whether a path is absolute on this system.

    One from another system must not be looked up relative to the working folder.
    """
    return os.path.isabs(folder) and "\0" not in folder


def project_files(folder: str | None) -> tuple[Path, ...] | None:
    """Return the settings files that apply in a folder: the user's and the project's.

    Return None if the folder is not on this machine and no folder above it has settings.
    """
    if not (folder and is_local(folder)):
        return None
    files = Settings.load(cwd=Path(folder)).files
    has_own = any(Path(folder).is_relative_to(file.parent) for file in files)
    return files if has_own or os.path.isdir(folder) else None


def with_files(settings: Settings, *groups: tuple[Path, ...]) -> Settings:
    """Return a copy of the settings that reads these files instead of its own."""
    return replace(settings, files=tuple(dict.fromkeys(file for group in groups for file in group)))
