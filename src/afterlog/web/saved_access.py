"""A store's token and port, kept between starts of the server so that bookmarks keep working.

They are in the user's own state folder: a store's folder may be shared, copied or committed.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.config.settings import NoHomeError, user_folder
from afterlog.model.ids import hash_text
from afterlog.storage.paths import private_opener


def new_token() -> str:
    return secrets.token_urlsafe(24)


class Access(msgspec.Struct):
    """What a store's address is made of, besides the host. `port` is the one that it last had."""

    token: str = msgspec.field(default_factory=new_token)
    port: int = 0


def load_access(location: str) -> Access:
    """Return what was saved for the store at `location`, or else a new token."""
    try:
        return msgspec.json.decode(_file(location).read_bytes(), type=Access)
    except (OSError, NoHomeError, msgspec.DecodeError):
        return Access()


def save_access(location: str, access: Access) -> None:
    """Save it for its owner alone. With no home to write to, the token lasts for one start."""
    with suppress(OSError, NoHomeError):
        file = _file(location)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(staged := f"{file}.{os.getpid()}", "wb", opener=private_opener) as opened:
            opened.write(msgspec.json.encode(access))
        os.replace(staged, file)


def _file(location: str) -> Path:
    return user_folder("state") / "servers" / f"{hash_text(location)[:32]}.json"
