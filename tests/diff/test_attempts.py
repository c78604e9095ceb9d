import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

import afterlog
from afterlog.analysis.diff_attempts import diff_texts
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.render.diff_attempts import attempts_view
from afterlog.render.text import plain_text

RULES = "".join(f"Rule {n}: be brief.\n" for n in range(200))


def draft(brief, answer, findings, name="definition"):
    with afterlog.attempt(name) as attempt:
        messages = [{"role": "user", "content": [{"type": "text", "text": brief}]}]
        with afterlog.span("chat", kind="model", input=messages, output=answer):
            pass
        if findings is not None:
            attempt.findings(findings)


def edits(text):
    return [line.op + line.text for line in text.lines if line.op != " "]


def test_briefs_answers_and_findings(store, cli):
    with afterlog.span("job"):
        draft(RULES, "A cat.", ["no-unit", "too-long"])
        draft(RULES + "Give the unit.\n", "A 4 kg cat.", ["too-long", "tone"])
    diff = store.diff_attempts(None, 1, 2)
    assert (diff.fixed, diff.still, diff.new) == (["no-unit"], ["too-long"], ["tone"])
    assert {text.name: edits(text) for text in diff.texts} == {
        "brief": ["+Give the unit."],
        "answer": ["-A cat.", "+A 4 kg cat."],
    }
    shown = cli("diff", diff.a.run[:6], "--attempts", 1, 2).stdout
    assert "… 199 unchanged lines" in shown
    assert "+ Give the unit." in shown
    assert cli.json("diff", "--attempts", 1, 2)[0]["fixed"] == ["no-unit"]


def test_an_attempt_that_was_never_checked_fixed_nothing(store):
    with afterlog.span("job"):
        draft("x", "y", ["no-unit"])
        draft("x", "y", None)
    diff = store.diff_attempts(None, 1, 2)
    assert diff.fixed is None
    assert "b was not checked" in plain_text(attempts_view(diff))


def test_artifacts_are_compared_by_name_whatever_their_format(store):
    with afterlog.span("job"):
        for number in (1, 2):
            with afterlog.attempt("render") as attempt:
                attempt.artifact("plan.json", {"fps": 24 * number, "size": 4})
                attempt.artifact("frame.png", bytes([0, 255, number]))
                attempt.artifact("brief.md", "same")
                attempt.artifact(f"only-{number}", "x")
    texts = {text.name: text for text in store.diff_attempts(None, 1, 2).texts}
    assert [(name, text.state) for name, text in texts.items()] == [
        ("brief.md", "same"),
        ("frame.png", "changed"),
        ("only-1", "missing"),
        ("only-2", "added"),
        ("plan.json", "changed"),
    ]
    assert edits(texts["plan.json"]) == ['-  "fps": 24,', '+  "fps": 48,']


def test_a_change_deep_in_a_long_line_is_brought_into_view(store):
    with afterlog.span("job"):
        for word in ("may", "must"):
            draft("so " * 900 + word + " on" * 900, "y", [])
    shown = plain_text(attempts_view(store.diff_attempts(None, 1, 2)))
    assert "so must on" in shown
    assert len(shown) < 800


def test_choosing_among_series_and_runs(store):
    with afterlog.span("job"):
        for name in ("title", "title", "body", "body"):
            draft("x", name, ["rule"], name)
    old = store.run().id
    with pytest.raises(UsageError, match=r"title.*body.*--series"):
        store.diff_attempts(None, 1, 2)
    with pytest.raises(NotFoundError, match="1 to 2"):
        store.diff_attempts(None, 1, 3)
    body = store.diff_attempts(None, 1, 2, series="body")
    assert store.diff_attempts(None, 1, 2, series=body.b.span[:12]) == body
    draft("x", "later", [], "body")
    across = store.diff_attempts(old, 2, 1, series="body", other_run=store.run().id)
    assert (edits(across.texts[1]), across.fixed) == (["-body", "+later"], ["rule"])


@given(st.text("ab\n", max_size=60), st.text("ab\n", max_size=60))
def test_a_text_diff_holds_both_texts(a, b):
    lines = diff_texts("brief", a, b).lines
    assert [(n.a, n.text) for n in lines if n.op != "+"] == list(enumerate(a.splitlines(), 1))
    assert [(n.b, n.text) for n in lines if n.op != "-"] == list(enumerate(b.splitlines(), 1))


def test_a_picture_in_a_prompt_is_compared_by_its_hash(store):
    with afterlog.span("job"):
        for fill in (b"a", b"b"):
            png = b"\x89PNG\r\n\x1a\n" + fill * 3000
            url = "data:image/png;base64," + base64.b64encode(png).decode()
            parts = [{"type": "image", "source": {"data": png}}, {"image_url": {"url": url}}]
            afterlog.attempt("draft", input=[{"role": "user", "content": parts}]).end()
    (brief,) = store.diff_attempts(None, 1, 2).texts
    changed = [line.text for line in brief.lines if line.op != " "]
    assert len(changed) == 4
    assert all("[3,008 bytes, sha256 " in line for line in changed)


def checked(dies=False, **checks):
    with afterlog.attempt("fix") as attempt:
        for name, rules in checks.items():
            with afterlog.span(name) as check:
                check.findings(rules)
        attempt.end(status="error" if dies else "ok")


def test_an_attempt_that_passes_lint_and_dies_before_its_tests_was_not_checked(store):
    with afterlog.span("job"):
        checked(lint=[], tests=["test_login"])
        checked(lint=[], dies=True)
    diff = store.diff_attempts(None, 1, 2)
    assert (diff.fixed, diff.b.findings) == (None, None)
    assert "b was not checked" in plain_text(attempts_view(diff))


def test_a_rule_whose_check_was_not_reached_is_neither_fixed_nor_back(store):
    with afterlog.span("job"):
        checked(lint=["E1"], tests=["test_login"])
        checked(lint=["E2"], dies=True)
        checked(lint=[], tests=["test_login"])
    died, last = store.diff_attempts(None, 1, 2), store.diff_attempts(None, 2, 3)
    assert (died.fixed, died.new, died.unchecked) == (["E1"], ["E2"], ["test_login"])
    assert (last.fixed, last.still, last.returned) == (["E2"], ["test_login"], [])
    assert "not checked  test_login" in plain_text(attempts_view(died))
    _, second, third = store.report().series[0].attempts
    assert (second.fixed, second.unchecked) == (("E1",), ("test_login",))
    assert (third.still, third.returned) == (("test_login",), ())


def test_a_rule_that_comes_back_is_not_new(store):
    with afterlog.span("job"):
        for rules in (["tone"], ["unit"], ["tone", "length"]):
            draft("x", "y", rules)
    diff = store.diff_attempts(None, 2, 3)
    assert (diff.fixed, diff.returned, diff.new) == (["unit"], ["tone"], ["length"])
    assert store.report().series[0].attempts[-1].returned == ("tone",)
    assert "came back  tone" in plain_text(attempts_view(diff))


def test_two_artifacts_of_one_name_are_both_compared(store):
    with afterlog.span("job"):
        for first in ("Plan A", "Plan B"):
            with afterlog.attempt("draft"):
                for text in (first, "Review"):
                    with afterlog.span("ask") as step:
                        step.artifact("brief.md", text)
    texts = store.diff_attempts(None, 1, 2).texts
    assert {text.name: edits(text) for text in texts} == {
        "brief.md": ["-Plan A", "+Plan B"],
        "brief.md (2)": [],
    }


def test_attempts_differ_in_their_parameters_and_not_in_their_ids(store):
    with afterlog.span("job"):
        for number in (1, 2):
            result = {"role": "tool", "tool_call_id": str(number), "content": f"ok in 0.{number}s"}
            fields = {"model": "m", "input": [result], "parameters": {"temperature": number}}
            with afterlog.attempt("draft"):
                afterlog.span("chat", kind="model", **fields).end()
    texts = store.diff_attempts(None, 1, 2).texts
    assert {text.name: text.state for text in texts} == {"brief": "same", "parameters": "changed"}
