"""State that one hook saves for the next. Each is a new process, and none may read the trace."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.formats.transcript.ids import tool_span
from afterlog.model.ids import hash_text, is_run_id
from afterlog.recording.command.session import scratch_folder

_MAX_AGE_SECONDS = 7 * 86_400
_OPEN, _DONE = ".open", ".done"
_PROJECT = "project"


class OpenCall(msgspec.Struct):
    """A tool call in progress. `tool` and `input` are hashes, so nothing here needs masking."""

    span: str
    began_us: int
    tool: str
    input: str
    asked: bool = False


class SessionState:
    """One session's state folder. Losing it loses only the waits of the calls in progress."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._folder = scratch_folder() / run

    def project(self, cwd: Path) -> Path | None:
        """Return the folder that the session was first seen in, or None if it is new.

        The agent may change folder, but its run must stay in one store and one scope.
        """
        try:
            saved = (self._folder / _PROJECT).readlink()
        except OSError:
            return None
        if saved.is_absolute():
            return saved
        return next(
            (folder for folder in (cwd, *cwd.parents) if hash_text(str(folder)) == saved.name), cwd
        )

    def save_project(self, folder: Path, *, has_secret: bool) -> None:
        """Save the session's folder.

        If the path holds a secret only its hash is saved, which `project` recognises from inside
        that folder.
        """
        path = str(folder)
        with suppress(OSError, ValueError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / _PROJECT).symlink_to(hash_text(path) if has_secret else path)

    def hide_project(self, mask: Callable[[str], str]) -> None:
        """Replace the saved folder with its hash, if `mask` finds a secret in the path."""
        if is_run_id(self.run) and (link := self._folder / _PROJECT).is_symlink():
            folder = link.readlink()
            if folder.is_absolute() and mask(str(folder)) != str(folder):
                link.unlink()
                self.save_project(folder, has_secret=True)

    def remove(self) -> None:
        """Delete the session's state."""
        import shutil  # slow to load, and tool hooks do not need it

        if is_run_id(self.run):
            shutil.rmtree(self._folder, ignore_errors=True)

    def has_seen(self, call_id: str) -> bool:
        """Return whether an earlier hook in this turn saw the call start."""
        return any(self._path(tool_span(call_id), state).exists() for state in (_OPEN, _DONE))

    def save_call(self, call: OpenCall) -> None:
        """Save a call as open."""
        with suppress(OSError):
            self._path(call.span, _OPEN).write_bytes(msgspec.json.encode(call))

    def open_call(self, call_id: str) -> OpenCall | None:
        """Return the open call with this ID, if there is one."""
        return _read_call(self._path(tool_span(call_id), _OPEN))

    def open_calls(self) -> list[OpenCall]:
        """Return all the session's open calls."""
        return list(filter(None, map(_read_call, self._folder.glob(f"*{_OPEN}"))))

    def close_call(self, call: OpenCall) -> None:
        """Mark a call as finished."""
        with suppress(OSError):
            self._path(call.span, _OPEN).rename(self._path(call.span, _DONE))

    def clean_up(self, *, session_over: bool) -> None:
        """Delete the state of finished calls, of this session if it is over, and of killed ones."""
        import shutil  # slow to load, and tool hooks do not need it

        for path in self._folder.glob(f"*{_DONE}"):
            path.unlink(missing_ok=True)
        for path in self._folder.parent.glob("*"):
            with suppress(OSError):
                stale = path.stat().st_mtime < time.time() - _MAX_AGE_SECONDS
                if stale or (session_over and path == self._folder):
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)

    def _path(self, span: str, state: str) -> Path:
        return self._folder / f"{span}{state}"


def _read_call(path: Path) -> OpenCall | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=OpenCall)
    return None
