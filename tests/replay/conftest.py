import pytest
from integrations.model_server import ModelServer

import afterlog
from afterlog.recording import sink


@pytest.fixture
def record(store, monkeypatch):
    """Records `program(server)` against some answers, stops the server, and returns it and the run.

    A replay that reached for the server would then fail to connect.
    """
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(sink, "_warned", warnings := set())

    def run(program, *answers):
        with ModelServer() as server, afterlog.instrument(), afterlog.span("job", kind="agent"):
            server.answers = list(answers)
            server.result = program(server)
        return server, store.run().id

    yield run
    assert not warnings
