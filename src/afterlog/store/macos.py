"""What Linux has in `/proc` and `/etc/machine-id`, from the C library of macOS."""

import ctypes
import struct

_libc = ctypes.CDLL(None)

_KERN_PROC_PID = (1, 14, 1)  # CTL_KERN, KERN_PROC, KERN_PROC_PID
_KINFO_PROC_BYTES = 648
_START_AND_STATE = struct.Struct("=qi24xb")  # p_starttime and p_stat of a `struct kinfo_proc`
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


def process_state(pid: int) -> tuple[bool, int | None]:
    """Whether a process is a zombie, and when it started, in microseconds since 1970."""
    name = (ctypes.c_int * 4)(*_KERN_PROC_PID, pid)
    info, size = ctypes.create_string_buffer(_KINFO_PROC_BYTES), ctypes.c_size_t(_KINFO_PROC_BYTES)
    failed = _libc.sysctl(name, len(name), info, ctypes.byref(size), None, ctypes.c_size_t())
    if failed or not size.value:
        return False, None
    seconds, microseconds, state = _START_AND_STATE.unpack_from(info)
    return state == _SZOMB, seconds * 1_000_000 + microseconds
