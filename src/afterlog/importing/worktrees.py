"""Moving the runs that earlier releases filed under a worktree's name into their project."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath, PureWindowsPath

import msgspec

from afterlog.config.projects import is_local, main_folder, project_root, project_scope
from afterlog.config.settings import Settings
from afterlog.model.scopes import join_key, project_key, split_key
from afterlog.storage import lines, pair_info, paths, removal, seals
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.replaced import line_hash, note_replaced
from afterlog.storage.rewrite import Edit, PairContents

_Place = tuple[str, str | None]
"""A folder, and the branch that was checked out in it."""


def join_projects(settings: Settings) -> None:
    """Move each scope that is named after a worktree into its project's. Hold the import lock.

    A scope with a sealed pair stays. This can be interrupted and run again.
    """
    store, masker = settings.store, masker_for(settings.privacy())
    removal.recover(store)
    by_folder = defaultdict(list)
    for events in paths.pairs(store):
        if not pair_info.is_linked(events):
            by_folder[events.parent].append(events)
    places = {place for pairs in by_folder.values() for file in pairs for place in _places(file)}
    moves = {}
    for folder, branch in _possible_worktrees({*places, (str(settings.cwd), None)}):
        key = project_key(folder)
        pairs = by_folder.get(scope := store / paths.TRACES / paths.scope_folder(key))
        if pairs and scope not in moves and main_folder(folder, branch) != folder:
            project = project_scope(folder, branch)
            is_sealed = any(any(seals.seals_in(events)) for events in pairs)
            if not (project == key or masker.hides(project) or is_sealed):
                moves[scope] = key, project
    hashes: defaultdict[str, list[bytes]] = defaultdict(list)
    editors = {
        events: partial(_change_scope, *move, hashes)
        for folder, move in moves.items()
        for events in by_folder[folder]
    }
    removal.replace(store, editors, {"by": "import"})
    retired = removal.retire(events for events in paths.pairs(store) if events.parent in moves)
    for events in retired.values():
        removal.move(store, events, paths.scope_folder(moves[events.parent][1]))
    for scope in moves:
        removal.remove_if_empty(scope)
    note_replaced(store, hashes)


def _possible_worktrees(places: set[_Place]) -> Iterator[_Place]:
    """Yield the folders that a scope may be named after, since its key has only their hash.

    They are these folders, those above them, and the worktrees that their repositories have now.
    """
    for cwd, branch in sorted(places, key=str):
        path = PureWindowsPath(cwd) if "\\" in cwd else PurePath(cwd)
        yield from ((folder, branch) for folder in (cwd, *map(str, path.parents)))
    for root in {project_root(*place) for place in places if is_local(place[0])}:
        for link in Path(root).glob(".git/worktrees/*/gitdir"):
            with suppress(OSError):
                yield os.path.dirname(os.fsdecode(link.read_bytes().strip())), None


def _places(events: Path) -> Iterator[_Place]:
    """Yield the working folder and the branch of each span in a file that names its folder."""
    with open(events, "rb") as file:
        for _, record in lines.parse(b"".join(line for line in file if b'"project"' in line))[0]:
            cwd, branch = map((record.data or {}).get, ("cwd", "branch"))
            if type(cwd) is str:
                yield cwd, branch if type(branch) is str else None


def _change_scope(
    old: str, new: str, hashes: defaultdict[str, list[bytes]], pair: PairContents
) -> Edit:
    """Return the edit that renames a scope in a pair's records, and add their hashes to `hashes`.

    A database keeps the scope beside every line, so it must replace them all.
    """
    edit, (scope, project) = Edit(), split_key(new)
    for index, (text, record) in enumerate(pair.records):
        if record.run:
            hashes[record.run].append(line_hash(text))
        if record.scope is not None and join_key(record.scope, record.project) == old:
            fields = msgspec.json.decode(text) | {"scope": scope, "project": project}
            edit.records[index] = msgspec.json.encode(fields)
    return edit
