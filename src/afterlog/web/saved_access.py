"""A store's token and port, kept between starts of the server so that bookmarks keep working.

They are in the user's own state folder: a store's folder may be shared, copied or committed.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.config.settings import user_folder
from afterlog.model.ids import hash_text
from afterlog.operations.store import Store
from afterlog.storage.paths import private_opener


class Access(msgspec.Struct):
    """What a store's address is made of, besides the host. `port` is the one that it last had."""

    token: str = msgspec.field(default_factory=lambda: secrets.token_urlsafe(24))
    port: int = 0


def load_access(store: Store) -> Access:
    """Return what was saved for a store, or else a new token."""
    try:
        return msgspec.json.decode(_file(store).read_bytes(), type=Access)
    except (OSError, msgspec.DecodeError):
        return Access()


def save_access(store: Store, access: Access) -> None:
    """Save it for its owner alone. With no home to write to, the token lasts for one start."""
    with suppress(OSError):
        file = _file(store)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(staged := f"{file}.{os.getpid()}", "wb", opener=private_opener) as opened:
            opened.write(msgspec.json.encode(access))
        os.replace(staged, file)


def _file(store: Store) -> Path:
    location = store.location if store.settings.remote else str(store.path.resolve())
    return user_folder("state") / "servers" / f"{hash_text(location)[:32]}.json"
