"""Sessions that stop, and sessions that wait for a person."""

import pytest
from importing.transcripts import Claude
from support import T0

from afterlog.model.times import SECOND
from afterlog.operations.reading import why


@pytest.mark.parametrize(
    ("hours", "is_stalled"), [(0.1, False), (1, True), (13, False), (225 * 24, False)]
)
def test_a_session_that_stopped_in_mid_turn_is_stalled_only_for_a_while(
    store, monkeypatch, hours, is_stalled
):
    claude = Claude().user(0, "Ship it").use(1, "m1", "t1", command="git push")
    store.import_files(claude.save())
    for silent_hours in (0.5, hours):  # the first answer is cached, and must not be used again
        monkeypatch.setattr(why, "now", lambda h=silent_hours: T0 + int(h * 3600 * SECOND))
        names = [found.symptom for found in store.why(since="2026-01-01").symptoms]
    assert names == ["stalled"] * is_stalled


@pytest.mark.parametrize(
    ("tool", "calls", "names"),
    [("Edit", 3, ["mostly-waiting"]), ("Edit", 1, []), ("AskUserQuestion", 3, []), ("Task", 3, [])],
)
def test_frequent_permission_prompts_are_waiting_but_a_conversation_is_not(
    store, tool, calls, names
):
    claude = Claude().user(0, "Tidy the notes")
    for n in range(calls):
        claude.use(300 * n + 1, f"m{n}", f"t{n}", tool, file_path=f"{n}.md")
        claude.result(300 * n + 300, f"t{n}", "Done")
    store.import_files(claude.reply(300 * calls + 1, "end", "Done.", "end_turn").save())
    symptoms = store.why().symptoms
    assert [found.symptom for found in symptoms] == names
    assert all("likely waiting for permission" in found.message for found in symptoms)


@pytest.mark.parametrize(
    ("command", "seconds", "is_wait"),
    [
        ("git status && ls | head", 200, True),
        ("git status", 100, False),
        ("tail -f log", 200, False),
        ("go test ./... | tail", 1800, False),
        ("go test ./...", 4000, True),
    ],
)
def test_a_command_that_took_longer_than_it_can_was_waiting(store, command, seconds, is_wait):
    claude = Claude().user(0, "Look").use(1, "m1", "t1", command=command)
    store.import_files(claude.result(1 + seconds, "t1", "").save())
    assert store.report().slowest[0].likely_permission_wait == is_wait
