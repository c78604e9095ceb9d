"""Reads and validates the environment variables and `afterlog.toml`."""
