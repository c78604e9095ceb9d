import re
import shutil
import subprocess
import time

import pytest
from support import T0, python, record, run_id, span, stored_bytes, write

import afterlog
from afterlog.config.settings import Privacy
from afterlog.model.times import SECOND, now
from afterlog.storage import removal
from afterlog.storage.writer import Writer

TODAY = (now() - T0) / SECOND


def write_month(store_path, month, *groups):
    records = [one for group in groups for one in group]
    Writer(store_path, "test", Privacy(), month).write_all(records)


def test_init_makes_the_store_that_folders_below_it_use(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("AFTERLOG_DIR")
    cli("init")
    assert "already" in cli("init").stdout
    (deep := tmp_path / "project/a/b").mkdir(parents=True)
    subprocess.run(python("afterlog.span('step').end()"), cwd=deep, check=True)
    assert len(list((tmp_path / "project/.afterlog").rglob("*.ndjson"))) == 1
    assert str(tmp_path / "home/.local/share/afterlog") in cli(cwd=tmp_path).stderr


def test_doctor_reports_what_was_lost_and_still_exits_0(cli, store_path):
    write(store_path, span(1, "open", 0, None), record("trace.dropped", 5, data={"count": 3}))
    write(store_path, span(1, "fine", 0, 1, run=2), scope="other")
    with next((store_path / "traces/test").glob("*.ndjson")).open("a") as file:
        file.write('not json\n\n{"v":2,"ts":"later"}\n{"v":1,"ts":"20')
    (health,) = cli.json("doctor", "--scope", "test")
    assert health.pop("bytes") > 100
    assert health == {
        "scope": "test",
        "runs": 1,
        "events": {"span.start": 1, "trace.dropped": 1},
        "last_activity": "2026-12-01T12:00:05.000000Z",
        "open_spans": 1,
        "crashed_runs": 0,
        "skipped_lines": 3,
        "dropped_writes": 3,
        "files": 1,
    }
    assert re.search(r"other\n.*\ntest\n.*skipped lines +3", cli("doctor").stdout, re.DOTALL)


def test_doctor_names_a_mistake_in_the_settings(cli, tmp_path):
    (tmp_path / "project/afterlog.toml").write_text("[mask]\npaterns = {}")
    assert "`mask.paterns`. Did you mean `patterns`?" in cli("doctor", code=1).stdout


def test_clear_asks_first_and_removes_every_trace_of_the_scope(cli, store, store_path):
    write(store_path, span(1, "zebra", 0, 1, data={"big": "zebra " * 999}), scope="doomed")
    write(store_path, span(1, "kept", 0, 1, run=2))
    assert len(cli.json("search", "zebra")) > 0
    assert "--yes" in cli("clear", "doomed", input="", code=2).stderr
    cli("clear", "doomed", input="n\n", code=1)
    cli("clear", "doom", "--yes", code=1)
    assert len(cli.json("runs")) == 2
    assert "Deleted 1 run" in cli("clear", "doomed", input="y\n").stdout
    assert [run.name for run in store.runs()] == ["kept"]
    assert b"zebra" not in stored_bytes(store_path)


@pytest.mark.parametrize("scope", ["../x", "../../x", "..", "", "/", "*"])
def test_clear_touches_nothing_outside_the_store(cli, store_path, tmp_path, scope):
    write(store_path, span(1, "kept", 0, 1))
    for outside in (tmp_path / "x", store_path / "x"):
        shutil.copytree(store_path / "traces/test", outside)
    cli("clear", scope, "--yes", code=1)
    assert len(list(tmp_path.rglob("*.000.ndjson"))) == 3


def test_two_projects_with_one_name_are_two_scopes(cli, store, tmp_path):
    for owner in ("a", "b"):
        (project := tmp_path / owner / "app").mkdir(parents=True)
        subprocess.run(python(f"afterlog.span({owner!r}).end()"), cwd=project, check=True)
    second, first = store.runs(scope="app")
    assert cli.json("show", cwd=tmp_path / "a/app")[0]["name"] == "a"
    assert first.scope in cli("clear", "app", "--yes", code=2).stderr
    cli("clear", first.scope, "--yes")
    assert [(run.id, run.scope) for run in store.runs()] == [(second.id, "app")]


def test_a_writer_that_outlives_a_clear_is_still_heard(store):
    with afterlog.span("root"):
        store.clear("project")
        time.sleep(0.02)
        afterlog.span("after").end()
    assert [span.name for span in store.trace().spans][1:] == ["after"]


def test_prune_deletes_only_pairs_that_are_wholly_old(cli, store, store_path):
    bulk = [span(n, "zebra", 0, 1, parent=1, data={"n": "x" * 500}) for n in range(3, 2000)]
    write_month(store_path, "2026-10", span(1, "old", 0, 1), *bulk)
    write_month(store_path, "2026-11", span(2, "rest of old", 0, 1, parent=1))
    write_month(store_path, "2026-11", span(1, "new", TODAY, TODAY, run=2))
    write_month(store_path, "2026-12", span(1, "long", 0, None, run=3))
    write_month(store_path, "2027-01", [record("span.end", TODAY, 3, 1)])
    assert len(cli.json("search", "zebra")) > 0
    before = len(stored_bytes(store_path))
    (plan,) = cli.json("prune", "--older-than", "1d", "--dry-run")
    assert (plan["files"], plan["runs"]) == (["test/2026-10.000.ndjson"], 1)
    assert len(cli.json("runs")) == 3
    said = cli("prune", "--older-than", "1d").stdout
    assert "test/2026-10.000.ndjson" in said and "2026-11.000.ndjson holds 1 newer" in said
    assert len(stored_bytes(store_path)) < before / 4
    assert b"zebra" not in stored_bytes(store_path)
    assert {run.name for run in store.runs()} == {"new", "long"}
    assert run_id(1) not in {event["run"] for event in store.events()}


def test_prune_keeps_a_running_run_and_a_pair_that_is_written_to_meanwhile(store, monkeypatch):
    with afterlog.span("running"):
        assert store.prune("0s").files == []
    rename = removal.retire
    monkeypatch.setattr(
        removal, "retire", lambda pairs: afterlog.span("late").end() or rename(pairs)
    )
    assert [kept.reason for kept in store.prune("0s").kept] == ["was written to just now"]
    assert [run.name for run in store.runs()] == ["late", "running"]


@pytest.mark.parametrize("age", ["30", "soon", "-1d", "5ms"])
def test_prune_refuses_an_unclear_age(cli, age):
    assert "30d" in cli("prune", "--older-than", age, code=2).stderr


@pytest.fixture
def sealed(store, store_path):
    """A pair with two seals and an unsealed span, and the second seal's digest."""
    for round in range(2):
        for n in range(3):
            afterlog.span(f"step {round}{n}", big=f"{round}{n}" * 999).end()
        digest = store.verify(seal=True).digest
    afterlog.span("unsealed").end()
    return next(store_path.glob("traces/*/*.ndjson")), digest


def test_an_untouched_pair_verifies_on_its_own(cli, sealed, tmp_path):
    events, digest = sealed
    for file in events.parent.iterdir():
        shutil.copy(file, tmp_path)
    (verdict,) = cli.json("verify", tmp_path / events.name, "--digest", digest, "--store", "none")
    assert (verdict["seals"], verdict["sealed_lines"], verdict["unsealed_lines"]) == (2, 13, 2)


@pytest.mark.parametrize(
    ("suffix", "change", "said"),
    [
        (".ndjson", lambda x: [*x[:2], x[2].replace(b"step", b"stop"), *x[3:]], "line 3 of"),
        (".ndjson", lambda x: x[:8] + x[9:], "line 9 of"),
        (".ndjson", lambda x: [x[1], x[0], *x[2:]], "line 1 of"),
        (".ndjson", lambda x: x[:6] + x[7:], "a seal before"),
        (
            ".ndjson",
            lambda x: [*x[:6], x[6].replace(b'"length":', b'"length":1'), *x[7:]],
            "altered",
        ),
        (".content", lambda x: [*x[:4], x[4].replace(b"1111", b"2222"), *x[5:]], "line 5 of"),
        (".content", lambda x: [], "line 1 of"),
    ],
)
def test_any_change_to_what_was_sealed_is_found(cli, sealed, suffix, change, said):
    file = sealed[0].with_suffix(suffix)
    file.write_bytes(b"".join(change(file.read_bytes().splitlines(keepends=True))))
    assert said in cli("verify", code=1).stdout
    size = sealed[0].stat().st_size
    cli("verify", "--seal", code=1)
    assert sealed[0].stat().st_size == size


def test_only_the_kept_digest_shows_that_the_last_seal_was_removed(store, sealed):
    events, digest = sealed
    events.write_bytes(b"".join(events.read_bytes().splitlines(keepends=True)[:10]))
    assert store.verify().ok and not store.verify(digest=digest).ok


def test_one_digest_covers_every_pair(cli, store, store_path):
    for scope in ("a", "b", "c"):
        write(store_path, span(1, "step", 0, 1), scope=scope)
    digest = cli("verify", "--seal").stdout.split()[-1]
    assert store.verify(digest=digest).ok
    shutil.rmtree(store_path / "traces/b")
    assert not store.verify(digest=digest).ok
