from hypothesis import given
from hypothesis import strategies as st

from afterlog.analysis.text_diff import Words, changed_lines, changed_words, excerpt

TEXTS = st.lists(st.sampled_from(["a", "word", "é", "0.5", " ", ".", "\n", "\r\n"])).map("".join)


@given(TEXTS, TEXTS)
def test_the_pieces_spell_both_texts(a, b):
    words = changed_words(a, b)
    assert "".join(piece.text for piece in words if piece.op != "+") == a
    assert "".join(piece.text for piece in words if piece.op != "-") == b
    assert any(piece.op != " " for piece in excerpt(words)) == (a != b)
    for line in changed_lines(a, b):
        assert line.words is None or "".join(piece.text for piece in line.words) == line.text


def test_each_change_is_marked_apart_and_neighbours_are_joined():
    assert changed_words("Set it to 0.2 for a big cat.", "Set it to 0.7 for a small dog.") == [
        *(Words(" ", "Set it to "), Words("-", "0.2"), Words("+", "0.7"), Words(" ", " for a ")),
        *(Words("-", "big cat"), Words("+", "small dog"), Words(" ", ".")),
    ]


def test_an_excerpt_of_long_texts_is_short_and_holds_the_change():
    for filler in ("and so on ", "a line\n"):
        a, b = (filler * 5000 + word + " " + filler * 5000 for word in ("may", "must"))
        before, removed, added, after = excerpt(changed_words(a, b))
        assert (removed.text, added.text) == ("may", "must")
        assert len(before.text + after.text) < 100
    unrelated = excerpt(changed_words("ab cd " * 9000, "ef gh " * 9000))
    assert sum(len(piece.text) for piece in unrelated) < 500
