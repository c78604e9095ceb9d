"""Masking secrets in all that is stored."""

from collections.abc import Iterable

from afterlog.model.errors import UsageError
from afterlog.operations.context import StoreContext
from afterlog.operations.removal.delete import database_url
from afterlog.operations.removal.masks import current_masks
from afterlog.operations.removal.redact_files import redact_store
from afterlog.operations.removal.results import Redaction

_MIN_SECRET_LENGTH = 4


def redact(
    context: StoreContext,
    secrets: Iterable[str] = (),
    *,
    database: str | None = None,
    dry_run: bool = False,
) -> Redaction:
    """Apply today's masks and mask the `secrets`, in the files and in any `database`."""

    texts, url, result = (
        _clean_secrets(secrets),
        database_url(context, database),
        Redaction(dry_run),
    )
    with current_masks(context.settings, texts, dry_run) as masks:
        if not context.settings.remote:
            result = redact_store(context.path, masks, dry_run)
        if url:
            from afterlog.operations.removal.redact_database import redact_database

            redact_database(url, masks, result)
    return result


def _clean_secrets(secrets: Iterable[str]) -> list[str]:
    """Return the texts without the space around them. An error names one only by its number."""
    texts = []
    for number, text in enumerate([secrets] if isinstance(secrets, str) else secrets, 1):
        if 0 < len(text := text.strip()) < _MIN_SECRET_LENGTH:
            raise UsageError(
                f"Secret {number} has under {_MIN_SECRET_LENGTH} characters, so masking it would "
                "destroy ordinary text. Nothing was changed. Use `delete` on its run."
            )
        if text:
            texts.append(text)
    return texts
