"""Masking secrets in all that is stored."""

from collections.abc import Iterable

from afterlog.model.errors import UsageError
from afterlog.operations.context import StoreContext
from afterlog.operations.removal.delete import database_url
from afterlog.operations.removal.results import Redaction

SHORTEST_SECRET = 4


def redact(
    context: StoreContext,
    secrets: Iterable[str] = (),
    *,
    database: str | None = None,
    dry_run: bool = False,
) -> Redaction:
    """Apply today's masks to all that is stored.

    secrets: More texts to mask, wherever they are, now and in later imports.
    database: A ClickHouse URL to do the same in.
    dry_run: Say what would be masked, and change nothing.
    """
    from afterlog.operations.removal.masks import todays_masks

    given, url, result = _checked(secrets), database_url(context, database), Redaction(dry_run)
    with todays_masks(context.settings, given, dry_run) as masks:
        if not context.settings.remote:
            from afterlog.operations.removal.redact_files import redact_store

            result = redact_store(context.path, masks, dry_run)
        if url:
            from afterlog.operations.removal.redact_database import redact_database

            redact_database(url, masks, result)
    return result


def _checked(secrets: Iterable[str]) -> list[str]:
    """The texts without the space around them. An error names a text by its number only."""
    given = []
    for number, text in enumerate([secrets] if isinstance(secrets, str) else secrets, 1):
        if 0 < len(text := text.strip()) < SHORTEST_SECRET:
            raise UsageError(
                f"Secret {number} has under {SHORTEST_SECRET} characters, so masking it would "
                "destroy ordinary text. Nothing was changed. Use `delete` on its run."
            )
        given += [text] if text else []
    return given
