"""Letting an exception from one of the program's signal handlers pass through our guards."""


def reraise_from_signal_handler(error: Exception) -> None:
    """Raise a caught exception again if a signal handler raised it.

    A handler runs wherever Python happens to be, which may be inside a record, and its exception
    may be the program's time limit. A handler is recognised by its argument, the frame that it
    interrupted.
    """
    outer = error.__traceback__
    while outer and (inner := outer.tb_next):
        for value in inner.tb_frame.f_locals.values():
            last = value[-1] if type(value) is tuple and value else value  # as in `*args`
            if last is outer.tb_frame:
                raise error
        outer = inner
