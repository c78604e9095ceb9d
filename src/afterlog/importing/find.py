"""Finding the files to import."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from afterlog.storage.paths import CONTENT_SUFFIX, INDEX, STATE, TRACES

Paths = Sequence[str | os.PathLike[str]]
OnError = Callable[[OSError], None]

_NEVER_ENTERED = frozenset({".git", "node_modules", "__pycache__", "tool-results"})
_NEVER_SOURCES = (".meta.json", "sessions-index.json", ".md", CONTENT_SUFFIX, STATE, INDEX)
_TRANSCRIPT_ENDINGS = (".jsonl", ".jsonl.zst")
_DATA_ENDINGS = (
    *(*_TRANSCRIPT_ENDINGS, ".json", ".ndjson", ".log", ".logfmt"),
    *(".db", ".sqlite", ".pb", ".binpb", ".protobuf", ".otlp"),
)


class Found(NamedTuple):
    """It is a failure if a `named` file has no known format, and worth a word if `expected`.

    `chosen` marks a named file and those that come with it, whose runs are restored if gone.
    """

    path: str
    named: bool = False
    expected: bool = True
    chosen: bool = False


def files(paths: Paths, store: Path, on_error: OnError) -> list[Found]:
    """The files that were named and those in the folders or, given none, agents' transcripts."""
    found = _under(paths, store, on_error) if paths else _transcripts(store, on_error)
    unique: dict[str, Found] = {}
    for file in found:
        if file.named or file.path not in unique:
            unique[file.path] = file
    return list(unique.values())


def agent_folders() -> list[Path]:
    """Where the coding agents keep their transcripts, whether or not the folders exist."""

    def folder(variable: str, default: str) -> Path:
        return Path(os.path.expanduser(os.environ.get(variable) or default))

    codex = folder("CODEX_HOME", "~/.codex")
    folders = [
        folder("CLAUDE_CONFIG_DIR", "~/.claude") / "projects",
        folder("CLAUDE_CONFIG_DIR", "~/.config/claude") / "projects",
        codex / "sessions",
        codex / "archived_sessions",
        folder("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp",
    ]
    return list(dict.fromkeys(folders))


def _transcripts(store: Path, on_error: OnError) -> Iterator[Found]:
    for folder in filter(os.path.isdir, agent_folders()):
        tops, endings = [folder], _TRANSCRIPT_ENDINGS
        if folder.name == "tmp":  # Gemini CLI keeps much else beside its sessions
            tops, endings = sorted(folder.glob("*/chats")), (".json", ".jsonl")
        for top in tops:
            found = _walk(os.path.realpath(top), store, on_error)
            yield from (Found(path) for path in found if path.endswith(endings))


def _under(paths: Paths, store: Path, on_error: OnError) -> Iterator[Found]:
    """A Claude Code session's file brings its sub-agents with it."""
    for path in map(os.path.realpath, paths):
        if chosen := not os.path.isdir(path):
            yield Found(path, named=True, chosen=True)
            path = os.path.join(path.removesuffix(".jsonl"), "subagents")
        if os.path.isdir(path):
            for file in _walk(path, store, on_error):
                yield Found(file, expected=file.lower().endswith(_DATA_ENDINGS), chosen=chosen)


def _walk(top: str, store: Path, on_error: OnError) -> Iterator[str]:
    """Files in name order. The store that is being written is no source for itself."""
    own = os.path.join(os.path.realpath(store), TRACES, "")
    for folder, folders, listed in os.walk(top, onerror=on_error):
        folders[:] = sorted(set(folders) - _NEVER_ENTERED)
        names = {name for name in listed if not name.endswith(_NEVER_SOURCES)}
        if f"subagents{os.sep}workflows" in folder:
            names.discard("journal.jsonl")
        folder = os.path.join(folder, "")
        if not folder.startswith(own):
            packed_copies = {f"{name}.zst" for name in names}
            yield from (folder + name for name in sorted(names - packed_copies))
