"""Everything that the environment and `afterlog.toml` say."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, TypeVar

import platformdirs
from msgspec import Struct

from afterlog.config.files import FILE_NAME, ConfigError, nearest, read_section
from afterlog.model.ids import derive_run_id, is_run_id, parse_traceparent
from afterlog.model.scopes import project_key

STORE_NAME = ".afterlog"
_URL = r"(?i)\s*(?:[a-z][a-z0-9+.-]+://|(?:clickhouses?|chdb):)"
_NO = ("0", "false", "no", "off")

T = TypeVar("T")


class NoHomeError(ConfigError, OSError):
    """To a cache, this is one more reason why a file cannot be opened."""


class Privacy(Struct, frozen=True):
    """What may be stored.

    `patterns`, as (name, pattern), and `keys` are the user's own masks. `keep` are the names that
    the built-in rules are to leave alone. Without `content`, only the shape of a run is stored.
    """

    patterns: tuple[tuple[str, str], ...] = ()
    keys: tuple[str, ...] = ()
    content: bool = True
    keep: tuple[str, ...] = ()


class _MaskSection(Struct, forbid_unknown_fields=True):
    patterns: dict[str, str] = {}
    keys: list[str] = []
    keep: list[str] = []
    content: bool = True

    def __post_init__(self) -> None:
        for name, pattern in self.patterns.items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"pattern `{name}` is not a regular expression: {error}") from None


class Settings(Struct, frozen=True, kw_only=True):
    """Where records go, and who is writing them. `scope` is a scope key.

    `remote` is a database to read in place of `store`. Recording stays local.
    """

    store: Path
    scope: str
    cwd: Path
    remote: str | None = None
    layout: Literal["month", "run"] = "month"
    enabled: bool = True
    debug: bool = False
    content: bool = True
    agent: str | None = None
    stage: str | None = None
    run: str | None = None
    run_name: str | None = None
    parent: str | None = None
    files: tuple[Path, ...] = ()
    user_file: Path | None = None

    @classmethod
    def load(
        cls,
        store: str | os.PathLike[str] | None = None,
        scope: str | None = None,
        *,
        cwd: Path | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> Self:
        """The arguments win over the environment, which wins over the defaults."""

        def variable(name: str) -> str | None:
            return environ.get(f"AFTERLOG{name}") or None

        def switch(name: str, default: str) -> bool:
            return (variable(name) or default).strip().lower() not in _NO

        cwd = cwd or _working_folder()
        run, parent = parse_traceparent(environ.get("TRACEPARENT", "")) or (None, None)
        if run_name := variable("_RUN"):
            named = run_name if is_run_id(run_name) else derive_run_id("named", run_name)
            run, parent = named, parent if named == run else None
        given = store or variable("_DIR")
        remote = str(given) if is_url(given) else None
        user_file = None
        with suppress(NoHomeError):
            user_file = user_folder("config") / FILE_NAME
        files = [
            path for path in (user_file, nearest(FILE_NAME, cwd)) if path and os.path.isfile(path)
        ]
        return cls(
            store=cwd / os.path.expanduser(given) if given and not remote else default_store(cwd),
            remote=remote,
            scope=(scope or "").replace("\0", " ") or variable("_SCOPE") or project_scope(cwd),
            cwd=cwd,
            layout="run" if (variable("_LAYOUT") or "").strip().lower() == "run" else "month",
            enabled=switch("", "1"),
            debug=switch("_DEBUG", "0"),
            content=switch("_CONTENT", "1"),
            agent=variable("_AGENT"),
            stage=variable("_STAGE"),
            run=run,
            run_name=None if run_name == run else run_name,
            parent=parent,
            files=tuple(dict.fromkeys(files)),
            user_file=user_file if user_file in files else None,
        )

    def sections(self, name: str, shape: type[T]) -> list[T]:
        """One section from each file that has it, the user's first. Raises ConfigError."""
        found = (read_section(path, name, shape) for path in self.files)
        return [section for section in found if section is not None]

    def table(self, name: str, shape: type[T]) -> dict[str, T]:
        """A section of named entries, in which the project's entry replaces the user's."""
        tables = self.sections(name, dict[str, shape])  # type: ignore[valid-type]
        return {key: entry for table in tables for key, entry in table.items()}

    def privacy(self) -> Privacy:
        """Add up the masks of the files. Raises ConfigError.

        Only the user's own file can name what to keep: a project's comes with whatever was cloned.
        """
        masks = self.sections("mask", _MaskSection)
        own = masks and self.user_file and read_section(self.user_file, "mask", _MaskSection)
        return Privacy(
            tuple(pattern for mask in masks for pattern in mask.patterns.items()),
            tuple(key for mask in masks for key in mask.keys),
            self.content and all(mask.content for mask in masks),
            tuple(own.keep) if own else (),
        )

    def ignored_keep_files(self) -> list[Path]:
        """The project's file, if it names what to keep unmasked. Raises ConfigError."""
        others = [path for path in self.files if path != self.user_file]
        return [p for p in others if (mask := read_section(p, "mask", _MaskSection)) and mask.keep]


def is_url(store: object) -> bool:
    """Even after `Path` has eaten a slash: a URL may hold a password, so must name no folder."""
    text = str(store or "")  # most have no colon, and so need no pattern compiled
    return ":" in text and bool(re.match(_URL, text))


def default_store(cwd: Path) -> Path:
    return nearest(STORE_NAME, cwd) or user_folder("data")


def project_root(folder: Path) -> Path:
    """The git root above the folder, or else the folder."""
    marker = nearest(".git", folder)
    return marker.parent if marker else folder


def project_scope(folder: Path) -> str:
    return project_key(str(project_root(folder)))


def user_folder(use: Literal["data", "config", "cache", "state"]) -> Path:
    try:
        path: Path = getattr(platformdirs, f"user_{use}_path")("afterlog")
    except RuntimeError:
        raise NoHomeError("There is no home folder. Set HOME, or AFTERLOG_DIR.") from None
    return path


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:  # it was deleted under the process
        return Path(os.sep)
