"""The settings, from the environment and `afterlog.toml`."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, TypeVar

import platformdirs
from msgspec import Struct

from afterlog.config.files import FILE_NAME, ConfigError, find_upwards, read_section
from afterlog.config.projects import checkout_root, find_in_project, main_folder
from afterlog.model.ids import derive_run_id, is_run_id, parse_traceparent
from afterlog.model.labels import split_labels
from afterlog.model.scopes import project_key

STORE_NAME = ".afterlog"
_URL_START = r"(?i)\s*(?:[a-z][a-z0-9+.-]+://|(?:clickhouses?|chdb):)"
_FALSE_WORDS = ("0", "false", "no", "off")

T = TypeVar("T")


class NoHomeError(ConfigError, OSError):
    """There is no home folder. It is an OSError so that caches treat it as a missing file."""


class Privacy(Struct, frozen=True):
    """What may be stored.

    Attributes:
        patterns: The user's own masks, as (name, regular expression).
        keys: The user's own names of fields to mask.
        content: If false, only the structure of a run is stored.
        keep: Names that the built-in masks are to leave alone.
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
    """Where records go, and who is writing them.

    Attributes:
        store: The store's folder.
        scope: The key of the scope to record into.
        remote: The URL of a database to read in place of `store`. Recording stays local.
        run: The id of a run to join, from `AFTERLOG_RUN` or `TRACEPARENT`.
        parent: The id of the span in that run to record under.
        labels: Labels for each run that starts here, from `AFTERLOG_LABELS`.
        files: The `afterlog.toml` files that exist: the user's, and then the project's.
        user_file: The user's, if it exists.
        main_file: In a worktree with a file of its own, the main checkout's. Its masks apply too.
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
    labels: dict[str, str] = {}
    files: tuple[Path, ...] = ()
    user_file: Path | None = None
    main_file: Path | None = None

    @classmethod
    def load(
        cls,
        store: str | os.PathLike[str] | None = None,
        scope: str | None = None,
        *,
        cwd: Path | None = None,
        branch: str | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> Self:
        """Read the settings. Arguments override the environment, which overrides the defaults.

        Args:
            store: A store's folder, or the URL of a database.
            scope: The scope to record into.
            cwd: The folder from which to look for the project. Defaults to the current one.
            branch: The branch that was checked out in `cwd`, in case that is a deleted worktree.
            environ: The environment variables.
        """

        def variable(name: str) -> str | None:
            return environ.get(f"AFTERLOG{name}") or None

        def flag(name: str, default: str) -> bool:
            return (variable(name) or default).strip().lower() not in _FALSE_WORDS

        cwd = cwd or _working_folder()
        main = Path(main_folder(str(cwd), branch))
        run, parent = parse_traceparent(environ.get("TRACEPARENT", "")) or (None, None)
        if run_name := variable("_RUN"):
            run_id = run_name if is_run_id(run_name) else derive_run_id("named", run_name)
            run, parent = run_id, parent if run_id == run else None
        location = store or variable("_DIR")
        remote = str(location) if is_url(location) else None
        user_file = None
        with suppress(NoHomeError):
            user_file = user_folder("config") / FILE_NAME
        files = [
            path
            for path in (user_file, find_in_project(FILE_NAME, cwd, main))
            if path and os.path.isfile(path)
        ]
        scope = (scope or "").replace("\0", " ") or variable("_SCOPE")
        main_file = None if main == cwd else find_upwards(FILE_NAME, main)
        return cls(
            store=cwd / os.path.expanduser(location)
            if location and not remote
            else find_in_project(STORE_NAME, cwd, main) or user_folder("data"),
            remote=remote,
            scope=scope or project_key(str(checkout_root(main))),
            cwd=cwd,
            layout="run" if (variable("_LAYOUT") or "").strip().lower() == "run" else "month",
            enabled=flag("", "1"),
            debug=flag("_DEBUG", "0"),
            content=flag("_CONTENT", "1"),
            agent=variable("_AGENT"),
            stage=variable("_STAGE"),
            run=run,
            run_name=None if run_name == run else run_name,
            parent=parent,
            labels=split_labels(variable("_LABELS") or ""),
            files=tuple(dict.fromkeys(files)),
            user_file=user_file if user_file in files else None,
            main_file=None if main_file in files else main_file,
        )

    @property
    def mask_files(self) -> tuple[Path, ...]:
        """The files whose `[mask]` sections apply."""
        return (*self.files, self.main_file) if self.main_file else self.files

    def sections(self, name: str, schema: type[T]) -> list[T]:
        """Return a section from each file that has it, the user's first. Raises ConfigError."""
        sections = (read_section(path, name, schema) for path in self.files)
        return [section for section in sections if section is not None]

    def table(self, name: str, schema: type[T]) -> dict[str, T]:
        """Merge a section of named entries. The project's entry replaces the user's."""
        tables = self.sections(name, dict[str, schema])  # type: ignore[valid-type]
        return {key: entry for table in tables for key, entry in table.items()}

    def privacy(self) -> Privacy:
        """Combine the `[mask]` sections of all the files. Raises ConfigError.

        Only the user's own file can name what to keep: a project's comes with whatever was cloned.
        """
        sections = (read_section(path, "mask", _MaskSection) for path in self.mask_files)
        masks = [section for section in sections if section is not None]
        user_mask = masks and self.user_file and read_section(self.user_file, "mask", _MaskSection)
        return Privacy(
            tuple(pattern for mask in masks for pattern in mask.patterns.items()),
            tuple(key for mask in masks for key in mask.keys),
            self.content and all(mask.content for mask in masks),
            tuple(user_mask.keep) if user_mask else (),
        )

    def ignored_keep_files(self) -> list[Path]:
        """Return the project's file if it sets `mask.keep`, which is ignored there."""
        return [
            path
            for path in self.files
            if path != self.user_file
            and (mask := read_section(path, "mask", _MaskSection))
            and mask.keep
        ]


def is_url(store: object) -> bool:
    """Return whether a store's location is a URL, even if `Path` has removed one of its slashes.

    A URL may hold a password, so it must never be used as the name of a folder.
    """
    text = str(store or "")  # most have no colon, and so need no pattern compiled
    return ":" in text and bool(re.match(_URL_START, text))


def user_folder(purpose: Literal["data", "config", "cache", "state"]) -> Path:
    """Return one of afterlog's per-user folders. Raise NoHomeError if there is no home."""
    try:
        path: Path = getattr(platformdirs, f"user_{purpose}_path")("afterlog")
    except RuntimeError:
        raise NoHomeError("There is no home folder. Set HOME, or AFTERLOG_DIR.") from None
    return path


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:  # it was deleted under the process
        return Path(os.sep)
