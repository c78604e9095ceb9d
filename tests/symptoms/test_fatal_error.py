"""The error that ended a run is the same in `runs`, `why`, `show` and the viewer."""

from contextlib import suppress

import pytest
from support import span, write

import afterlog
from afterlog.model.catalog import CATALOG
from afterlog.render.show import suggest_span
from afterlog.render.text import plain_text
from afterlog.web.waterfall import build_waterfall


def fail(name, error):
    with afterlog.span(name, kind="tool"):
        raise error


def handles_one_and_dies_in_a_step():
    with suppress(TimeoutError):
        fail("fetch", TimeoutError("slow"))
    fail("parse", ValueError("bad page"))


def handles_one_and_dies_by_itself():
    with suppress(TimeoutError):
        fail("fetch", TimeoutError("slow"))
    raise ValueError("bad page")


def survives_a_failed_clean_up():
    try:
        fail("parse", ValueError("bad page"))
    finally:
        with suppress(OSError):
            fail("clean up", OSError("busy"))


def dies_in_its_clean_up():
    try:
        fail("fetch", TimeoutError("slow"))
    finally:
        fail("parse", ValueError("bad page"))


def wraps_the_error():
    try:
        fail("fetch", TimeoutError("slow" + " " * 2000))
    except TimeoutError as error:
        raise ValueError("bad page") from error


@pytest.mark.parametrize(
    ("agent", "origin", "earlier"),
    [
        (handles_one_and_dies_in_a_step, "parse", None),
        (handles_one_and_dies_by_itself, "task", None),
        (survives_a_failed_clean_up, "parse", None),
        (dies_in_its_clean_up, "parse", "fetch"),
        (wraps_the_error, "task", "fetch"),
    ],
)
def test_every_view_names_the_error_that_ended_the_run(store, agent, origin, earlier):
    with pytest.raises(ValueError, match="bad page"), afterlog.span("task", kind="agent"):
        agent()
    trace = store.trace()
    (fatal,) = (span.id for span in trace.spans if span.name == origin)
    (found,) = store.why().symptoms
    assert trace.run.error == "ValueError: bad page"
    assert [trace.by_id[span].name for span in found.spans] == [origin, *filter(None, [earlier])]
    assert "ValueError: bad page." in found.message
    assert ("slow" in found.message) == bool(earlier) and "busy" not in found.message
    assert fatal.startswith(plain_text([suggest_span(trace)]).split()[-1])
    assert build_waterfall(trace, CATALOG).fatal == fatal


def test_a_run_with_no_message_takes_that_of_its_fatal_step(store):
    write(
        store.path,
        span(1, "task", 0, 9, status="error"),
        span(2, "fetch", 1, 2, parent=1, kind="tool", status="error", error="slow"),
        span(3, "chat", 3, 4, parent=1, kind="model"),
        span(4, "save", 5, 6, parent=1, kind="tool", status="error", error="disk full"),
    )
    assert store.runs()[0].error == "disk full"
    assert store.why().symptoms[0].message == "The run failed in `save`: disk full."


def test_a_run_that_worked_on_and_then_gave_up_is_not_blamed_on_the_error(script):
    script.step("fetch", error="slow")
    script.step("chat", kind="model")
    (found,) = script.why(status="error", error="out of budget")
    assert found.message == "The run failed: out of budget."


@pytest.mark.parametrize(
    ("error", "origin"),
    [("CalledProcessError: returned non-zero exit status 2.", "make"), ("KeyError: 'a'", "task")],
)
def test_a_command_ended_the_run_only_if_its_exit_code_was_raised(script, error, origin):
    script.step("make", kind="command", error="no rule")
    (found,) = script.why(status="error", error=error)
    assert script.store.span(found.spans[0]).name == origin
