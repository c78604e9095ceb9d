import sqlite3

import pytest
from support import span, write

import afterlog
from afterlog.model.errors import AfterlogError


def test_one_that_is_too_old_gets_one_message(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 17))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.7.17")
    with pytest.raises(AfterlogError, match=r"needs SQLite 3\.25 or later.* has 3\.7\.17"):
        afterlog.Store()


def test_reading_uses_no_function_that_came_after_3_25(monkeypatch, store_path):
    def connect(*args, **options):
        db = real_connect(*args, **options)
        for name in ("iif", "format", "unixepoch", "concat", "octet_length", "sign"):
            for arguments in (-1, 1, 2, 3):
                db.create_function(name, arguments, lambda *_: 1 / 0)
        return db

    real_connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 25, 0))
    write(store_path, span(1, "fix login", 0, 2, status="error", error="no"))
    with afterlog.Store() as store:
        for view in ("runs", "spans"):
            assert len(store.sql(f"SELECT * FROM {view}").rows) == 1
        assert store.cost() == store.cost()
        assert len(store.search("login")) == 1
