"""Looking for a text in a store, and writing one as an older release would have."""

import os
from pathlib import Path

import msgspec

from afterlog.storage.content import ContentWriter
from afterlog.storage.open_pair import OpenPair

SECRET = "Zq9x" + "J4kWm2Pv"
FILLER = "plain words " * 120


def holders(text, *folders):
    """The files under the test's folders whose bytes or names hold the text."""
    found = []
    for folder in folders or (os.environ["AFTERLOG_DIR"], os.environ["HOME"]):
        for path in Path(folder).rglob("*"):
            data = path.read_bytes() if path.is_file() else b""
            if text in str(path) or text.lower().encode() in data.lower():
                found.append(path)
    return found


def write_unmasked(store_path, *groups, scope="test", month="2026-12"):
    """Store records with no mask applied."""
    segment = OpenPair(store_path, scope, month)
    for record in (one for group in groups for one in group):
        spill = ContentWriter(segment.known)
        stored = msgspec.structs.replace(record, data=spill.shrink(record.data))
        spill.save(segment.content.append)
        segment.events.append(msgspec.json.encode(stored) + b"\n")


def snapshot(store_path):
    return {path: path.read_bytes() for path in store_path.glob("traces/*/*")}


def whole_runs(store):
    return {run.id: store.trace(run.id, content=True).spans for run in store.runs()}
