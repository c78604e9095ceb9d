"""What one hook leaves for the next: each is a new process, and none may read the trace."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.formats.agents.ids import tool_span
from afterlog.model.ids import hash_text, is_run_id
from afterlog.recording.command.session import scratch_folder

_KEPT_SECONDS = 7 * 86_400
_OPEN, _DONE = ".open", ".done"
_PROJECT = "project"


class OpenCall(msgspec.Struct):
    """A tool call under way. `tool` and `input` are hashes, so nothing here needs masking."""

    span: str
    began_us: int
    tool: str
    input: str
    asked: bool = False


class Scratch:
    """One session's folder. If it is lost, so are only the waits of the calls under way."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._folder = scratch_folder() / run

    def project(self, cwd: Path) -> Path | None:
        """The folder that the session was first seen in, if it has been seen.

        The agent may change folder, but its run must stay in one store and one scope.
        """
        try:
            noted = (self._folder / _PROJECT).readlink()
        except OSError:
            return None
        if noted.is_absolute():
            return noted
        return next((one for one in (cwd, *cwd.parents) if hash_text(str(one)) == noted.name), cwd)

    def save_project(self, folder: Path, *, has_secret: bool) -> None:
        """Of a path that holds a secret, only a hash: it is known again from inside that folder."""
        path = str(folder)
        with suppress(OSError, ValueError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / _PROJECT).symlink_to(hash_text(path) if has_secret else path)

    def hide_project(self, mask: Callable[[str], str]) -> None:
        """Keep only a hash of the session's folder, if today's masks find a secret in its path."""
        if is_run_id(self.run) and (link := self._folder / _PROJECT).is_symlink():
            folder = link.readlink()
            if folder.is_absolute() and mask(str(folder)) != str(folder):
                link.unlink()
                self.save_project(folder, has_secret=True)

    def remove(self) -> None:
        import shutil

        if is_run_id(self.run):
            shutil.rmtree(self._folder, ignore_errors=True)

    def has_seen(self, call_id: str) -> bool:
        return any(self._path(tool_span(call_id), state).exists() for state in (_OPEN, _DONE))

    def save_call(self, call: OpenCall) -> None:
        with suppress(OSError):
            self._path(call.span, _OPEN).write_bytes(msgspec.json.encode(call))

    def open_call(self, call_id: str) -> OpenCall | None:
        return _read(self._path(tool_span(call_id), _OPEN))

    def open_calls(self) -> list[OpenCall]:
        return list(filter(None, map(_read, self._folder.glob(f"*{_OPEN}"))))

    def close_call(self, call: OpenCall) -> None:
        with suppress(OSError):
            self._path(call.span, _OPEN).rename(self._path(call.span, _DONE))

    def clean_up(self, *, session_over: bool) -> None:
        """Also clears away after sessions that were killed."""
        import shutil

        for path in self._folder.glob(f"*{_DONE}"):
            path.unlink(missing_ok=True)
        for path in self._folder.parent.glob("*"):
            with suppress(OSError):
                stale = path.stat().st_mtime < time.time() - _KEPT_SECONDS
                if stale or (session_over and path == self._folder):
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)

    def _path(self, span: str, state: str) -> Path:
        return self._folder / f"{span}{state}"


def _read(path: Path) -> OpenCall | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=OpenCall)
    return None
