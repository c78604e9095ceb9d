"""What the operating system says about this machine and its processes."""

import sys

from afterlog.storage.linux import pid_namespace

if sys.platform == "darwin":
    from afterlog.storage.macos import boot_id, environment, machine_id, process_info
else:
    from afterlog.storage.linux import boot_id, environment, machine_id, process_info

__all__ = ["boot_id", "environment", "machine_id", "pid_namespace", "process_info"]
