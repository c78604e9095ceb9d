from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from afterlog.storage.keywords import Keywords

_TEXT = st.lists(st.sampled_from(b"abA.|\\\x00\n\xff"), min_size=1, max_size=12).map(bytes)
_WORD = _TEXT.map(lambda word: word.replace(b"\0", b"a")[:3])


@given(st.lists(_WORD, min_size=1), _TEXT, st.booleans())
def test_every_keyword_is_found_wherever_it_ends(words, text, any_case):
    fold = bytes.lower if any_case else bytes
    places = [(end, index) for end in range(len(text) + 1) for index in range(len(words))]
    expected = [(end, n) for end, n in places if fold(text[:end]).endswith(fold(words[n]))]
    assert sorted(Keywords(words, words if any_case else ()).find(text)) == expected


def test_threads_can_scan_at_once():
    find, text = Keywords([b"key"]).find, (b"key" + b" " * 1000) * 200
    with ThreadPoolExecutor(8) as pool:
        assert set(map(len, pool.map(find, [text] * 100))) == {200}
