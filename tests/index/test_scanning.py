"""Scanning the stored bytes finds exactly what a search of the decoded text would."""

import json
import random

import msgspec
import pytest
from index.samples import append
from support import span, span_id, write

from afterlog.model.phrase import Phrase, fold

PARTS = [
    *("a", "in", "the", "File", "return", "n", "t", "u0041", "42", "naïve", "Straße", "ﬁx", "配置"),
    *(" ", " ", " ", "  ", "\n", "\r\n", "\t", "\x0b", "\xa0", "\u2028", "\u0301", "\x08", "\x1b"),
    *("\\", "\\n", '"', ',"', "/", "_", ".", "＼", "…", "😀", "한", "\x1b[31m", "(", "*"),
]


@pytest.mark.parametrize("stored", ["inline", "escaped", "as content", "in a long list"])
def test_any_part_of_a_text_is_found(store, store_path, stored):
    rng = random.Random(1)
    texts = ["".join(rng.choices(rng.sample(PARTS, 10), k=20)) for _ in range(30)]
    for number, text in enumerate(texts, 1):
        padded = f"{'#' * 3000}{text}"
        value = {"as content": padded, "in a long list": [padded, *["#" * 900] * 3]}
        records = span(number, "#", 0, 1, data={"#": value.get(stored, text)})
        if stored == "escaped":
            lines = "".join(json.dumps(msgspec.to_builtins(record)) + "\n" for record in records)
            append(store_path / "traces" / "test" / "a.ndjson", lines.encode())
        else:
            write(store_path, records)
    for text in texts * 5:
        start = rng.randrange(len(text))
        query = text[start : start + rng.choice((1, 3, 8, 20, 100))]
        if fold(query).split():
            excerpt = Phrase(query).excerpt
            expected = {span_id(n) for n, other in enumerate(texts, 1) if excerpt(other)}
            hits = store.search(query)
            assert {hit.span for hit in hits if hit.field.startswith("#")} == expected, query
