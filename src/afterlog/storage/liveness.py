"""Identifying the process that writes a span, and checking later whether it is alive."""

import os
from functools import cache

from afterlog.model.ids import hash_text
from afterlog.model.records import Process, Status
from afterlog.storage import system


def this_process() -> Process:
    """Return the identity of the current process, as records store it."""
    return _identify(os.getpid())


def is_local(writer: Process) -> bool:
    """Whether a process ran on this machine.

    The host name is the last resort: a laptop changes it with the network, and two can share one.
    """
    current = this_process()
    if writer.boot and writer.boot == current.boot:
        return True
    if writer.machine and current.machine:
        return writer.machine == current.machine
    return writer.host == current.host


def liveness(writer: Process) -> Status:
    """Return the status of a span that a process started and did not end."""
    current = this_process()
    if not is_local(writer) or writer.pid <= 0:
        return "unfinished"
    if writer.boot and current.boot and writer.boot != current.boot:
        return "crashed"
    if writer.pid_ns != current.pid_ns:
        return "unfinished"
    try:
        os.kill(writer.pid, 0)
    except (ProcessLookupError, OverflowError):
        return "crashed"
    except PermissionError:
        pass
    info = system.process_info(writer.pid)
    gone = info and (info.is_zombie or writer.started not in (None, info.started))
    return "crashed" if gone else "running"


@cache
def _identify(pid: int) -> Process:
    boot, machine, info = system.boot_id(), system.machine_id(), system.process_info(pid)
    return Process(
        host=os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", ""),
        pid=pid,
        boot=boot[:8] if boot else None,
        pid_ns=system.pid_namespace(),
        started=info.started if info else None,
        # Hashed, because other software treats the id itself as confidential.
        machine=hash_text("afterlog", machine)[:16] if machine else None,
    )
