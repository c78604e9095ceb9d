import pytest
from capture.sessions import HEADERS, record_session
from clickhouse import answers
from integrations.model_server import ModelServer


@pytest.mark.parametrize("agent", HEADERS)
def test_a_captured_session_is_joined_on_both_engines(agent, store, team, url, monkeypatch):
    with ModelServer() as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        transcript = record_session(agent, model).save()
    store.push(url)
    store.import_files(transcript)
    store.push(url)
    (session,) = (run.id for run in store.runs() if run.name != agent)
    assert (team.cost().total.calls, team.trace(session).run.model_calls) == (3, 3)
    assert answers.totals(team) == answers.totals(store)
    assert answers.of_run(team, session) == answers.of_run(store, session)
