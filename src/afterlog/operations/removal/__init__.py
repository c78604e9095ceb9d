"""Removing what is stored: `prune`, `clear`, `delete` and `redact`."""
