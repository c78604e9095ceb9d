"""A file that only resembles a transcript is refused by name."""

import pytest
from importing.transcripts import SESSION, Claude, gemini, gemini_header, save, stamp

ENVELOPE = {"sessionId": SESSION, "uuid": "a", "parentUuid": None, "timestamp": stamp(0)}
FILES = {
    "another message in Claude Code's row": [
        ENVELOPE | {"type": "system"},
        ENVELOPE | {"type": "user", "message": {"role": "user", "text": "Hi"}},
    ],
    "no message in Claude Code's row": [ENVELOPE | {"type": "user", "prompt": "Hi"}],
    "other rows under Gemini CLI's header": [gemini_header(), {"id": "1", "type": "human"}],
    "another agent's replies in Gemini CLI's document": [
        gemini_header(
            messages=[gemini(1, "u", "user", "Hi"), gemini(2, "a", "qwen", tokens={"input": 9})]
        )
    ],
}


@pytest.mark.parametrize("kind", FILES)
def test_a_look_alike_is_refused(kind, store):
    path = save("other.jsonl", FILES[kind])
    result = store.import_files(path)
    assert [(problem.path, problem.fatal) for problem in result.problems] == [
        (str(path.resolve()), True)
    ]
    assert (result.files, list(store.runs())) == ({}, [])


def test_a_transcript_may_begin_with_an_empty_message(store):
    store.import_files(Claude().user(0, "").user(1, "Hi").save())
    assert store.run().name == "Hi"
