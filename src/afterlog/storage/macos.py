"""What Linux has in `/proc` and `/etc/machine-id`, from the C library of macOS."""

import ctypes
import struct

from afterlog.storage.linux import ProcessInfo

_libc = ctypes.CDLL(None)

_KERN_PROC_PID = (1, 14, 1)  # CTL_KERN, KERN_PROC, KERN_PROC_PID
_KERN_PROCARGS2 = (1, 49)
_ARG_MAX = 1024 * 1024
_KINFO_PROC = struct.Struct("=qi24xb206x17s300xi84x")  # p_starttime, p_stat, p_comm and e_ppid
_SZOMB = 5


def machine_id() -> str | None:
    """The hardware UUID, or None where a sandbox hides it."""
    uuid = ctypes.create_string_buffer(16)
    wait = (ctypes.c_long * 2)(0, 1_000_000)  # 1 ms; zero would mean no limit
    return None if _libc.gethostuuid(uuid, wait) else uuid.raw.hex()


def boot_id() -> str | None:
    """A UUID that is new at each boot."""
    text, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    name = b"kern.bootsessionuuid"
    failed = _libc.sysctlbyname(name, text, ctypes.byref(size), None, ctypes.c_size_t())
    return None if failed else text.value.decode(errors="replace").lower()


def process_info(pid: int) -> ProcessInfo | None:
    if len(data := _sysctl((*_KERN_PROC_PID, pid), _KINFO_PROC.size)) < _KINFO_PROC.size:
        return None
    seconds, microseconds, state, name, parent = _KINFO_PROC.unpack(data)
    started = seconds * 1_000_000 + microseconds
    return ProcessInfo(pid, parent, name.partition(b"\0")[0], started, state == _SZOMB)


def environment(pid: int) -> list[bytes] | None:
    """The `NAME=value` entries that a process started with, or None if they cannot be read.

    They follow the count of arguments, the program's path, some padding and the arguments. A
    process that changes its title overwrites those, so an entry is known by its form.
    """
    if not (data := _sysctl((*_KERN_PROCARGS2, pid), _ARG_MAX)):
        return None
    strings = data[4:].split(b"\0")[1:]
    return [
        entry
        for entry in strings
        if b"=" in entry and entry.partition(b"=")[0].replace(b"_", b"").isalnum()
    ]


def _sysctl(name: tuple[int, ...], max_bytes: int) -> bytes:
    numbers = (ctypes.c_int * len(name))(*name)
    data, size = ctypes.create_string_buffer(max_bytes), ctypes.c_size_t(max_bytes)
    failed = _libc.sysctl(numbers, len(name), data, ctypes.byref(size), None, ctypes.c_size_t())
    return b"" if failed else data.raw[: size.value]
