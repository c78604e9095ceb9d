"""The errors that afterlog raises on purpose. Recording raises none of them."""


class AfterlogError(Exception):
    """An operation failed. The message says what, where, and what to do next."""


class UsageError(AfterlogError):
    """The request itself is wrong: a bad argument, query or setting."""


class NotFoundError(AfterlogError):
    """The run, span, scope or artifact that was asked for is not in the store."""


class ReplayMismatch(AfterlogError, AssertionError):  # noqa: N818
    """A program departed from the recording that it was replayed from. The message says how."""


def missing_extra(extra: str) -> AfterlogError:
    """Return the error for a feature whose optional dependencies are not installed."""
    return AfterlogError(
        f"This needs afterlog's '{extra}' extra. "
        f"In afterlog's source folder, run: pip install '.[{extra}]'"
    )
