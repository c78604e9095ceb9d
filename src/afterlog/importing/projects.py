"""Finding the privacy settings for a session, from the folder that it began in."""

import os
from pathlib import Path

from msgspec.structs import replace

from afterlog.config.projects import is_local, main_folder
from afterlog.config.settings import Settings


def project_files(folder: str | None, branch: str | None = None) -> tuple[Path, ...] | None:
    """Return the settings files that apply in a folder: the user's and the project's.

    Return None if the project is not on this machine and no folder above it has settings.
    """
    if not (folder and is_local(folder)):
        return None
    files = Settings.load(cwd=Path(folder), branch=branch).mask_files
    folders = (Path(folder), Path(main_folder(folder, branch)))
    has_own = any(path.is_relative_to(file.parent) for path in folders for file in files)
    return files if has_own or any(map(os.path.isdir, folders)) else None


def with_files(settings: Settings, *groups: tuple[Path, ...]) -> Settings:
    """Return a copy of the settings that reads these files instead of its own."""
    files = dict.fromkeys(file for group in groups for file in group)
    return replace(settings, files=tuple(files), main_file=None)
