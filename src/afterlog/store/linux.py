"""The machine, its boot and its processes, as Linux describes them. Elsewhere all are None."""

import os

_ROOT_PID_NAMESPACE = 0xEFFFFFFC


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


def process_state(pid: int) -> tuple[bool, int | None]:
    """Whether a process is a zombie, and when it started, in clock ticks since boot."""
    path = "/proc/self/stat" if pid == os.getpid() else f"/proc/{pid}/stat"
    fields = _read(path).rpartition(b")")[2].split()
    if len(fields) < 20:
        return False, None
    return fields[0] in (b"Z", b"X"), int(fields[19])


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
