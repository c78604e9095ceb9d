"""The name under which the database keeps a store's push progress."""

from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.model.ids import hash_text
from afterlog.storage import paths, state
from afterlog.storage.liveness import this_process


class StoreName(msgspec.Struct, tag="store_name"):
    """`place` is a hash of the machine and the path, so that a copy gets a name of its own."""

    place: str
    name: str


def store_name(store: Path) -> str:
    """Made from the host name at the first push, and kept in the store, since that can change."""
    me, path = this_process(), str(store.resolve())
    place = hash_text(me.machine or "", path)[:32]
    for entry in state.read(store, StoreName):
        if entry.place == place:
            return entry.name
    name = hash_text(me.host, path)[:32]
    with suppress(OSError):  # a read-only store can be pushed too
        if (store / paths.TRACES).is_dir():
            state.append(store, [StoreName(place, name)])
    return name
