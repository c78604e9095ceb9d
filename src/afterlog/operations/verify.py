"""Sealing a store's files, and checking the seals."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from afterlog.model.errors import AfterlogError, NotFoundError
from afterlog.operations.context import StoreContext
from afterlog.storage import paths, seals
from afterlog.storage.lock import locked
from afterlog.storage.removal import rejoin
from afterlog.storage.seals import SealReport


class Verification(Struct):
    """A verdict for each file pair. `digest` covers them all, if they were just sealed."""

    pairs: list[SealReport]
    digest: str | None = None
    problem: str | None = None

    @property
    def ok(self) -> bool:
        return not (self.problem or any(pair.problem for pair in self.pairs))


def verify(
    context: StoreContext,
    file: str | os.PathLike[str] | None = None,
    *,
    seal: bool = False,
    digest: str | None = None,
) -> Verification:
    """Check the seals of one file pair, or of all. With `seal`, add one to each if all hold.

    `digest` is one that an earlier sealing returned, and that must still be there.
    """

    with _no_removal_in_progress(context.path if file is None else context.settings.store):
        files = _events_files(context, file)
        verdicts = [seals.verify(path) for path in files]
        result = Verification(verdicts)
        if digest is not None:
            result.problem = _digest_problem(verdicts, digest.strip().lower())
        if seal and result.ok:
            if not files:
                raise NotFoundError(f"There is nothing to seal in {context.location}.")
            batch = seals.seal(verdicts)
            return Verification([seals.verify(path) for path in files], batch)
    return result


def _events_files(context: StoreContext, file: str | os.PathLike[str] | None) -> list[Path]:
    if file is None:
        return paths.pairs(context.path)
    path = Path(file)
    if path.suffix == paths.CONTENT_SUFFIX:
        path = path.with_suffix(paths.EVENTS_SUFFIX)
    if not path.is_file():
        raise AfterlogError(f"{path} is not a file. Name a .ndjson file under traces/.")
    return [path]


@contextmanager
def _no_removal_in_progress(store: Path) -> Iterator[None]:
    """Wait for any removal, in the middle of which a pair would look broken."""

    if not os.access(store / paths.TRACES, os.W_OK):
        yield
        return
    with locked(store, "import"):
        rejoin(store)
        yield


def _digest_problem(verdicts: list[SealReport], digest: str) -> str | None:
    """Say why no seal has this digest, or return None if one does.

    A recorded rewrite explains it but does not excuse it: anyone can write that event.
    """

    if seals.includes(verdicts, digest):
        return None
    if rewrite := seals.rewrite_of(verdicts, digest):
        return (
            f"`afterlog {rewrite.by}` rewrote a pair at {rewrite.at}, so the digest {digest} no "
            "longer covers it. If that was you, get a new one: afterlog verify --seal"
        )
    return f"No seal has the digest {digest}: a seal or a sealed file is gone."
