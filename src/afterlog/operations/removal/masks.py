"""Which masks `redact` applies to each run."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from afterlog.config.files import FILE_NAME
from afterlog.config.projects import is_local, project_scope
from afterlog.config.settings import STORE_NAME, Privacy, Settings
from afterlog.importing.projects import project_files, with_files
from afterlog.importing.redaction import Redactor
from afterlog.model.records import StoredRecord
from afterlog.storage import paths
from afterlog.storage.masking.run_secrets import SecretsByRun
from afterlog.storage.redacted import RedactedTexts
from afterlog.storage.removed import removed_from

_Place = tuple[str, str | None]
"""A working folder, and the branch that it had checked out."""


class Masks:
    """Today's masks for each run: those of its own project, where that is known.

    Any other run gets those of the working folder, but for `content = false`: one project's choice
    must not empty another's runs. Raises ConfigError if a project's settings cannot be read.

    new_entries: What the state file needs, for later imports to mask the given secrets.
    """

    def __init__(self, settings: Settings, secrets: Sequence[str], runs: SecretsByRun) -> None:
        known = removed_from(settings.store).texts
        self.new_entries = known.entries_for(secrets)
        texts = RedactedTexts([*known.entries, *self.new_entries])
        self._settings = settings
        self._folders: dict[str, _Place] = {}
        self._projects: dict[str, _Place] = {settings.scope: (str(settings.cwd), None)}
        self._project_scope = cache(project_scope)
        self._privacy = cache(self._privacy_in)
        self._redactor = cache(lambda privacy: Redactor(privacy, texts, secrets, runs))

    def observe(self, record: StoredRecord) -> None:
        """Remember the folder that a run began in. Sessions and commands record it."""
        if not record.data or record.scope is None:
            return
        folder, branch = record.data.get("cwd"), record.data.get("branch")
        if record.run and type(folder) is str and is_local(folder):
            place = folder, branch if type(branch) is str else None
            self._folders.setdefault(record.run, place)
            self._projects.setdefault(self._project_scope(*place), place)

    def redactor(self, run: str | None, scope: str) -> Redactor:
        """Return the redactor for a run, or for the records of a scope that have no run."""
        place = self._folders.get(run or "") or self._projects.get(scope)
        return self._redactor(self._privacy(place))

    def _privacy_in(self, place: _Place | None) -> Privacy:
        settings, store = self._settings, self._settings.store
        is_project_store = (
            store.name == STORE_NAME and store.parent / FILE_NAME in settings.mask_files
        )
        project_settings = project_files(*place) if place else None
        if project_settings is not None or is_project_store:
            return with_files(
                settings, settings.mask_files if is_project_store else (), project_settings or ()
            ).privacy()
        user_settings = with_files(settings, (settings.user_file,) if settings.user_file else ())
        return replace(settings.privacy(), content=user_settings.privacy().content)


@contextmanager
def current_masks(settings: Settings, secrets: Sequence[str], dry_run: bool) -> Iterator[Masks]:
    """Yield the masks to apply.

    The maskers add what they recognise to the store's fingerprints, so that it stays masked in
    later imports. Where the store must not change, they work on a copy of those.
    """
    if not (dry_run or settings.remote):
        yield Masks(settings, secrets, SecretsByRun(settings.store))
        return
    with tempfile.TemporaryDirectory() as folder:
        if (fingerprints := settings.store / paths.FINGERPRINTS).is_dir():
            shutil.copytree(fingerprints, Path(folder, paths.FINGERPRINTS))
        yield Masks(settings, secrets, SecretsByRun(Path(folder)))
