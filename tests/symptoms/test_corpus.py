"""Every symptom that the public sample files raise, each of which was read against its source."""

from collections import Counter

import pytest

EXPECTED = {
    # An API error, a truncated reply, retries that never ended, and an edit that nothing checked.
    "claude-code": {
        "failed": 1,
        "cut-off": 2,
        "error-streak": 1,
        "mostly-waiting": 1,
        "unverified-edits": 1,
    },
    # A pull request that was merged while `go test ./...` failed.
    "codex": {"failing-checks": 1},
    "gemini-cli": {},
    "otlp": {},
    "kyro": {},
    "trace": {},
}


@pytest.mark.parametrize("folder", EXPECTED)
def test_real_runs_raise_only_their_true_symptoms(corpus, cli, store, folder):
    cli("import", corpus / folder, code=None)
    diagnosis = store.why(since="2000-01-01")
    assert diagnosis.runs
    assert Counter(found.symptom for found in diagnosis.symptoms) == EXPECTED[folder]
