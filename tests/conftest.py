"""Every test runs in an empty folder, with a throwaway home and a cleaned environment."""

import os
import signal

import pytest
from hypothesis import settings
from support import CORPUS, Cli

import afterlog

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def store_path(tmp_path, monkeypatch):
    """The store that the test records to. The working folder is `project`."""
    for name in set(os.environ) - {"PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for folder in ("home", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    variables = {"HOME": tmp_path / "home", "AFTERLOG_DIR": tmp_path / "store", "LANG": "C.UTF-8"}
    for name, value in {**variables, "TZ": "UTC"}.items():
        monkeypatch.setenv(name, str(value))
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # chdb blocks SIGPIPE, and children inherit that
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    return tmp_path / "store"


@pytest.fixture
def store(store_path):
    with afterlog.Store(store_path) as opened:
        yield opened


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the public sample files are not beside the checkout")
    return CORPUS
