"""Log records as `log` events of the current span."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from afterlog.integrations.patches import Patches, around
from afterlog.integrations.writing import Source, guarded
from afterlog.recording.recorder import DEFAULT_RECORDER, Recorder
from afterlog.storage.json_values import to_text

_STANDARD = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_FORMATTER = logging.Formatter()
_writing = ContextVar("afterlog.logging", default=False)


class LogHandler(logging.Handler):
    """Records each message with its level, logger, `extra` fields and traceback."""

    def __init__(
        self, level: int | str = logging.NOTSET, *, recorder: Recorder = DEFAULT_RECORDER
    ) -> None:
        super().__init__(level)
        self._recorder = recorder

    def emit(self, record: logging.LogRecord) -> None:
        _write(self._recorder, record)


def install(source: Source, undo: ExitStack) -> None:
    """A root handler would disable `basicConfig` and Python's own warnings on stderr."""

    @contextmanager
    def handling(logger: logging.Logger, record: logging.LogRecord) -> Iterator[None]:
        if not _has_our_handler(logger):
            _write(source(), record)
        yield

    Patches({"logging": {"Logger.callHandlers": around(handling)}}, undo)


def _has_our_handler(logger: logging.Logger | None) -> bool:
    while logger:
        if any(isinstance(handler, LogHandler) for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False


@guarded
def _write(recorder: Recorder, record: logging.LogRecord) -> None:
    if _writing.get():  # a value's `__repr__` that logs
        return
    token = _writing.set(True)
    try:
        data = {key: value for key, value in vars(record).items() if key not in _STANDARD}
        data |= {"level": record.levelname.lower(), "logger": record.name}
        try:
            data["message"] = record.getMessage()
        except Exception:  # the arguments do not fit the message
            data |= {"message": to_text(record.msg), "args": record.args}
        if record.exc_info and record.exc_info[0]:
            data["traceback"] = _FORMATTER.formatException(record.exc_info)
        if record.stack_info:
            data["stack"] = record.stack_info
        recorder.event("log", **data)
    finally:
        _writing.reset(token)
