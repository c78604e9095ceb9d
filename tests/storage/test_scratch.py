from hypothesis import given
from hypothesis import strategies as st

from afterlog.storage.external_sort import ExternalSort


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.text("aé\0😀", max_size=2), st.booleans()))
)
def test_rows_come_back_as_python_would_sort_them(rows):
    kept = ExternalSort(tuple[float, str, bool], lambda row: row[:2])
    for row in rows:
        kept.add(row)
    assert len(kept) == len(rows)
    assert list(kept) == list(kept) == sorted(rows, key=lambda row: row[:2])
