"""Moved to `masking/masker.py`."""

from afterlog.store.masking.masker import Masker, masker_for

__all__ = ["Masker", "masker_for"]
