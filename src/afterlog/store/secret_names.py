"""Moved to `masking/`."""

from afterlog.config.settings import Privacy
from afterlog.store.masking.masker import masker_for


def is_secret_variable(name: str, value: str) -> bool:
    return masker_for(Privacy()).is_secret_variable(name, value)
