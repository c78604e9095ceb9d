"""Model calls on every kind of terms, for the tests of prices and of both engines."""

from support import T0, span

from afterlog.model.records import Usage
from afterlog.model.times import SECOND

USED = Usage(100_000, 20_000)
OPUS = "claude-opus-4-6"
HAIKU = "claude-haiku-4-5"


def call(number, at=1, *, run=1, parent=None, used=USED, call=None, **data):
    """A call that costs $1 if it is to `OPUS` on the usual terms."""
    fields = {"kind": "model", "usage": used, "call": call, "data": {"model": OPUS} | data}
    return span(number, "chat", at, at + 1, run=run, parent=parent, **fields)


def session(models, *calls, run=1, until=100, **totals):
    """A session whose agent states these totals for the calls of its first `until` seconds."""
    stated = {"models": models, "until_us": T0 + until * SECOND} | totals
    root = span(1, "session", 0, 9000, run=run, kind="agent", data={"stated_usage": stated})
    return [*root, *(record for records in calls for record in records)]


def stated(usd, calls=1):
    return {"cost_usd": usd, "input": USED.input * calls, "output": USED.output * calls}
