"""Moving the runs that earlier releases filed under a worktree's name into their project."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath, PureWindowsPath

import msgspec

from afterlog.config.projects import main_folder, project_scope
from afterlog.config.settings import Privacy
from afterlog.model.scopes import join_key, project_key, split_key
from afterlog.storage import lines, pair_info, paths, removal, seals
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.replaced import line_hash, note_replaced
from afterlog.storage.rewrite import Edit, PairContents


def join_projects(store: Path, privacy: Privacy) -> None:
    """Move each scope that is named after a worktree into its project's. Hold the import lock.

    A scope with a sealed pair stays. This can be interrupted and run again.
    """
    removal.recover(store)
    by_folder = defaultdict(list)
    for events in paths.pairs(store):
        if not pair_info.is_linked(events):
            by_folder[events.parent].append(events)
    moves = {
        folder: move
        for folder, pairs in by_folder.items()
        if (move := _find_move(pairs))
        and not masker_for(privacy).hides(move[1])
        and not any(any(seals.seals_in(events)) for events in pairs)
    }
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
    for folder in moves:
        removal.remove_if_empty(folder)
    note_replaced(store, hashes)


def _find_move(pairs: list[Path]) -> tuple[str, str] | None:
    """Return a scope's key and its project's, if the scope is named after a worktree.

    The key has only a hash of its folder, so the folders that its runs began in are tried.
    """
    for cwd, branch in dict.fromkeys(place for events in pairs for place in _places(events)):
        path = PureWindowsPath(cwd) if "\\" in cwd else PurePath(cwd)
        for folder in (cwd, *map(str, path.parents)):
            key = project_key(folder)
            is_named_after_it = paths.scope_folder(key) == pairs[0].parent.name
            if is_named_after_it and main_folder(folder, branch) != folder:
                project = project_scope(folder, branch)
                return None if project == key else (key, project)
    return None


def _places(events: Path) -> Iterator[tuple[str, str | None]]:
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
