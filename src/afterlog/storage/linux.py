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
    head, _, rest = _read(f"{_folder(pid)}/stat").rpartition(b")")
    if len(fields := rest.split()) < 20:
        return None
    name = head.partition(b"(")[2]
    return ProcessInfo(pid, int(fields[1]), name, int(fields[19]), fields[0] in (b"Z", b"X"))


def environment(pid: int) -> list[bytes] | None:
    """The `NAME=value` entries that a process started with, or None if they cannot be read."""
    try:
        with open(f"{_folder(pid)}/environ", "rb") as file:
            return list(filter(None, file.read().split(b"\0")))
    except OSError:
        return None


def _folder(pid: int) -> str:
    """`/proc` may be that of another pid namespace, where only `self` is sure to be right."""
    return "/proc/self" if pid == os.getpid() else f"/proc/{pid}"


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
