"""What `afterlog run` does once its options are known. It needs no click, which is slow to load."""

import os
from contextlib import suppress
from typing import Any, NoReturn

from afterlog.model.units import duration
from afterlog.recording.command.process import exit_like
from afterlog.recording.command.wrap import wrap
from afterlog.render.text import escape_controls


def run(argv: list[str], **options: Any) -> NoReturn:
    """Run and record a command, print a line about it, and exit as it did."""
    result = wrap(argv, **options)
    outcome = f"FAILED ({result.reason})" if result.code else "ok"
    line = " ".join(f"afterlog: {result.name} {outcome} in {duration(result.ms)}".split())
    with suppress(OSError):  # a closed stderr must not change the exit status
        if result.delivered:
            os.write(2, b"\n" * result.mid_line + os.fsencode(escape_controls(line)) + b"\n")
    exit_like(result.code)
