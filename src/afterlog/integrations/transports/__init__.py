"""Listening to HTTP libraries. Each module shows one library's model calls to a `Listener`."""
