import pytest
from integrations.model_server import ModelServer, message_events

from afterlog.recording import sink


@pytest.fixture
def server(monkeypatch):
    """A model that streams a reply. ANTHROPIC_BASE_URL names it."""
    with ModelServer() as running:
        running.answers = [message_events()]
        monkeypatch.setenv("ANTHROPIC_BASE_URL", running.url)
        yield running


@pytest.fixture(autouse=True)
def warn_again(monkeypatch):
    monkeypatch.setattr(sink, "_warned", set())
