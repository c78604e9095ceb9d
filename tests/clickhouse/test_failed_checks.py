"""A check's verdict, read from a long output, is the same on both engines."""

from support import span, write


def test_both_engines_read_a_check_from_its_stored_output(store, team, url):
    data = {"command": "pytest | tail -500", "output": "log line\n" * 400 + "1 failed in 0.1s"}
    write(
        store.path, span(1, "task", 0, 2), span(2, "Bash", 0, 1, parent=1, kind="tool", data=data)
    )
    store.push(url)
    for engine in (store, team):
        assert [span.check for span in engine.trace().spans] == [None, "failed"]
        assert [run.failed_checks for run in engine.runs()] == [1]
        assert [found.symptom for found in engine.why().symptoms] == ["failing-checks"]
