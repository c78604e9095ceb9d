"""Answering a program's model calls from a recorded run.

`player.Player` decides what each request gets. `command` puts it behind the proxy, for any program,
and `block` behind the HTTP libraries of this process.
"""
