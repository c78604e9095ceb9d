"""The host's signal handlers run wherever Python happens to be, which may be in our code."""


def reraise_from_signal_handler(error: Exception) -> None:
    """Raise a caught exception again if a handler raised it: it may be the host's time limit.

    A handler is known by its argument, which is the frame that it interrupted.
    """
    if isinstance(error, LookupError):  # how a quick lane says no, too often to look each time
        return
    outer = error.__traceback__
    while outer and (inner := outer.tb_next):
        for value in inner.tb_frame.f_locals.values():
            last = value[-1] if type(value) is tuple and value else value  # as in `*args`
            if last is outer.tb_frame:
                raise error
        outer = inner
