import io

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from support import record

from afterlog.storage import lines

_NESTED = {"v": 1, "ts": "2027-01-02T00:00:00Z", "type": "inner"}
LINES = [
    msgspec.json.encode(record(f"t{n}", n, data={"é": _NESTED, "z": 1})) + b"\n" for n in range(4)
]
SAMPLE = b"".join(LINES)


def read(data):
    parsed = [lines.parse(block) for _, block in lines.blocks(io.BytesIO(data))]
    return [one.type for found, _ in parsed for _, one in found], sum(lost for _, lost in parsed)


def test_a_file_cut_at_any_byte_keeps_every_whole_record():
    for cut in range(len(SAMPLE) + 1):
        assert read(SAMPLE[:cut]) == ([f"t{n}" for n in range(SAMPLE[: cut + 1].count(b"\n"))], 0)


def test_a_record_glued_onto_a_torn_one_is_recovered():
    for cut in range(1, len(LINES[0]) - 1):
        assert read(LINES[0][:cut] + LINES[1] + LINES[2]) == (["t1", "t2"], 1)
    assert read(LINES[0][:-1] + LINES[1]) == (["t0", "t1"], 0)


def test_a_file_saved_by_an_editor_reads_the_same():
    saved = b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n\r\n").rstrip()
    assert read(saved) == read(SAMPLE)


@given(st.binary() | st.sampled_from([b"[" * 100_000, b'{"v":' * 50_000, b"x" * 5_000_000]))
def test_a_bad_line_costs_only_itself(noise):
    assert read(LINES[0] + noise + b"\n" + LINES[1])[0] == ["t0", "t1"]
