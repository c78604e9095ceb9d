"""Finding the files to import."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from afterlog.formats.agents import all_agents
from afterlog.storage.paths import CONTENT_SUFFIX, INDEX, STATE, TRACES

Paths = Sequence[str | os.PathLike[str]]
OnError = Callable[[OSError], None]

_IGNORED_FOLDERS = frozenset({".git", "node_modules", "__pycache__"})
# An index's write-ahead log holds copies of record lines, and could pass for a trace file.
_IGNORED_SUFFIXES = (".md", CONTENT_SUFFIX, STATE, INDEX, f"{INDEX}-wal")
TEXT_DATA_SUFFIXES = (".jsonl", ".jsonl.zst", ".json", ".ndjson", ".log", ".logfmt")
DATABASE_SUFFIXES = (".db", ".sqlite")
_DATA_SUFFIXES = (*TEXT_DATA_SUFFIXES, *DATABASE_SUFFIXES, ".pb", ".binpb", ".protobuf", ".otlp")


class Part(NamedTuple):
    """One session of a database: its name, the key of its format, and its stamp."""

    name: str
    format: str
    stamp: tuple[int, ...]


class Candidate(NamedTuple):
    """A file that may be imported.

    Attributes:
        path: Its absolute path.
        named: The user named this file, so it is an error if its format is unknown.
        expected: It looks like data, so it is reported if its format is unknown.
        restorable: It was named, or belongs to a named file, so its missing runs are restored.
        part: Set if this stands for only one of the file's sessions.
    """

    path: str
    named: bool = False
    expected: bool = True
    restorable: bool = False
    part: Part | None = None

    @property
    def id(self) -> str:
        """What tells it from every other candidate."""
        return f"{self.path}\0{self.part.name}" if self.part else self.path


def find_files(paths: Paths, store: Path, on_error: OnError) -> list[Candidate]:
    """Return the given files and those in the given folders, each once.

    With no paths, return the coding agents' transcripts. `on_error` is called for each folder that
    cannot be listed.
    """
    files = _in_paths(paths, store, on_error) if paths else _transcripts(store, on_error)
    unique: dict[str, Candidate] = {}
    for file in files:
        if file.named or file.path not in unique:
            unique[file.path] = file
    return list(unique.values())


def agent_folders() -> list[Path]:
    """Return the folders where coding agents keep transcripts, whether or not they exist."""
    folders = (folder for agent in all_agents() for folder in agent.transcript_folders())
    return list(dict.fromkeys(folders))


def _transcripts(store: Path, on_error: OnError) -> Iterator[Candidate]:
    for agent in all_agents():
        if agent.find_transcripts:
            yield from map(Candidate, sorted(map(os.path.realpath, agent.find_transcripts())))
            continue
        folders = list(filter(os.path.isdir, dict.fromkeys(agent.transcript_folders())))
        if pattern := agent.transcript_subfolders:
            folders = [match for folder in folders for match in sorted(folder.glob(pattern))]
        for folder in folders:
            for path in _walk(os.path.realpath(folder), store, on_error):
                if path.endswith(agent.transcript_suffixes):
                    yield Candidate(path)


def _in_paths(paths: Paths, store: Path, on_error: OnError) -> Iterator[Candidate]:
    """Yield each named file with its sub-agents' files, and the files in each named folder."""
    for path in map(os.path.realpath, paths):
        folders = [path]
        if is_file := not os.path.isdir(path):
            yield Candidate(path, named=True, restorable=True)
            folders = [a.subagent_folder(path) for a in all_agents() if a.subagent_folder]
        for folder in filter(os.path.isdir, folders):
            for file in _walk(folder, store, on_error):
                is_data = file.lower().endswith(_DATA_SUFFIXES)
                yield Candidate(file, expected=is_data, restorable=is_file)


def _walk(top: str, store: Path, on_error: OnError) -> Iterator[str]:
    """Yield the files below a folder in name order, except the store's own and ignored ones."""
    agents = all_agents()
    ignored_folders = _IGNORED_FOLDERS.union(*(agent.ignored_folders for agent in agents))
    store_traces = os.path.join(os.path.realpath(store), TRACES, "")
    for folder, subfolders, names in os.walk(top, onerror=on_error):
        subfolders[:] = sorted(set(subfolders) - ignored_folders)
        prefix = os.path.join(folder, "")
        if prefix.startswith(store_traces):
            continue
        paths = {prefix + name for name in names if not name.endswith(_IGNORED_SUFFIXES)}
        for agent in agents:
            if agent.is_ignored_file:
                paths -= {path for path in paths if agent.is_ignored_file(path)}
        compressed_copies = {f"{path}.zst" for path in paths}
        yield from sorted(paths - compressed_copies)
