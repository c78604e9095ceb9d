"""Record Python's log messages as `log` events of the current span."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from afterlog.integrations.common import GetRecorder, guarded
from afterlog.integrations.patches import around, patch
from afterlog.recording.recorder import AMBIENT, BaseRecorder
from afterlog.storage.json_values import to_text

_STANDARD_ATTRIBUTES = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}
_FORMATTER = logging.Formatter()
_writing = ContextVar("afterlog.logging", default=False)


class LogHandler(logging.Handler):
    """A logging handler that records each message with its level, logger, extras and traceback.

    Args:
        level: The lowest level to record.
        recorder: Where to record. Defaults to where `afterlog.event` does.
    """

    def __init__(
        self, level: int | str = logging.NOTSET, *, recorder: BaseRecorder = AMBIENT
    ) -> None:
        super().__init__(level)
        self._recorder = recorder

    def emit(self, record: logging.LogRecord) -> None:
        _write(self._recorder, record)


def install(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record every logger's messages, until `undo` is closed.

    It patches `Logger`, since a root handler would disable `basicConfig` and the default output on
    stderr.
    """

    @contextmanager
    def on_log(logger: logging.Logger, record: logging.LogRecord) -> Iterator[None]:
        if not _has_our_handler(logger):
            _write(get_recorder(), record)
        yield

    patch("logging", {"Logger.callHandlers": around(on_log)}, undo)


def _has_our_handler(logger: logging.Logger | None) -> bool:
    while logger:
        if any(isinstance(handler, LogHandler) for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False


@guarded
def _write(recorder: BaseRecorder, record: logging.LogRecord) -> None:
    if _writing.get():  # a value's `__repr__` that logs
        return
    token = _writing.set(True)
    try:
        data = {
            key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES
        }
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
