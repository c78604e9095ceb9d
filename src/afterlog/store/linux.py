"""The machine, its boot and its processes, as Linux describes them. Elsewhere all are None."""

import os
from typing import NamedTuple

_ROOT_PID_NAMESPACE = 0xEFFFFFFC


class ProcessInfo(NamedTuple):
    """`started` is in the system's own unit. It tells apart two processes that had one pid."""

    pid: int
    parent: int
    name: bytes
    started: int
    is_zombie: bool


def machine_id() -> str | None:
    """None in a container, where the file comes from an image that many machines run."""
    if pid_namespace() not in (None, _ROOT_PID_NAMESPACE):
        return None
    return _read("/etc/machine-id").strip().decode(errors="replace") or None


def boot_id() -> str | None:
    """A UUID that is new at each boot."""
    return _read("/proc/sys/kernel/random/boot_id").decode(errors="replace") or None


def pid_namespace() -> int | None:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return None


def process_info(pid: int) -> ProcessInfo | None:
    path = "/proc/self/stat" if pid == os.getpid() else f"/proc/{pid}/stat"
    head, _, rest = _read(path).rpartition(b")")
    if len(fields := rest.split()) < 20:
        return None
    name = head.partition(b"(")[2]
    return ProcessInfo(pid, int(fields[1]), name, int(fields[19]), fields[0] in (b"Z", b"X"))


def environment(pid: int) -> list[bytes]:
    """The `NAME=value` entries that a process started with, or none if they cannot be read."""
    return list(filter(None, _read(f"/proc/{pid}/environ").split(b"\0")))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
