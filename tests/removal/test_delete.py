import json
import random
import shutil
import subprocess
import time

import pytest
from removal.leaks import FILLER, SECRET, holders, snapshot, whole_runs
from support import python, record, run_id, span, stored_lines, write

import afterlog
from afterlog.config.settings import Privacy
from afterlog.index.base import RecordFilter
from afterlog.model.errors import NotFoundError
from afterlog.storage.writer import Writer


@pytest.fixture
def two_runs(store, store_path):
    doomed = span(1, f"use {SECRET}", 0, 1, data={"big": f"{SECRET} {FILLER}", "same": FILLER})
    write(store_path, doomed, record("log", 1, span=1, id="e1", data={"message": SECRET}))
    write(store_path, span(1, "kept", 0, 1, run=2, data={"same": FILLER}))
    write(store_path, span(2, SECRET, 0, 1, parent=1), scope="other")
    assert store.search(SECRET) and store.sql("SELECT * FROM events").rows
    return next(store_path.glob("traces/test/*.ndjson"))


def test_a_deleted_run_is_in_no_file_and_the_others_keep_their_bytes(
    cli, store, store_path, two_runs
):
    kept = [line for line in stored_lines(store_path) if run_id(2).encode() in line]
    (store_path / "fingerprints").mkdir(exist_ok=True)
    (store_path / "fingerprints" / run_id(1)).write_text(SECRET)
    said = cli("delete", run_id(1)[:8], "--yes").stdout
    assert "Deleted run 1aaaaaaa: 5 records in 2 file pairs" in said and SECRET not in said
    assert holders(SECRET) == []
    assert [line for line in stored_lines(store_path) if run_id(2).encode() in line] == kept
    assert [run.name for run in store.runs()] == ["kept"]
    assert store.trace(content=True).root.data == {"same": FILLER}
    notes = [event["data"] for event in store.events(types="trace.rewritten")]
    assert sorted(note["records"] for note in notes if note["by"] == "delete") == [2, 3]
    assert cli("delete", run_id(1), "--yes", code=1)


def test_it_asks_first_and_a_dry_run_changes_nothing(cli, store_path, two_runs):
    before = snapshot(store_path)
    assert "--yes" in cli("delete", "1aaa", input="", code=2).stderr
    assert SECRET not in cli("delete", "1aaa", input="n\n", code=1).stderr
    (plan,) = cli.json("delete", "1aaa", "--dry-run")
    assert snapshot(store_path) == before
    done = json.loads(cli("delete", "1aaa", "--json", input="y\n").stdout)
    assert done == plan | {"dry_run": False}
    assert (done["run"], done["runs"], done["records"]) == (run_id(1), 1, 5)


def test_torn_lines_and_uncited_content_go_too(store, store_path, two_runs):
    torn = f'{{"v":1,"ts":"2026-12-01T12:00:00Z","type":"log","run":"{run_id(1)}","x":"{SECRET}'
    later_format = b'{"v":2,"run":"' + run_id(2).encode() + b'"}'
    with two_runs.open("ab") as file:
        file.write(later_format + f'\n{SECRET}"}}}}\n{torn}'.encode())
    write(store_path, span(2, "glued", 0, 1, run=2, parent=1))
    head = '{"$afterlog":"text","sha256":"%s","value":"' % ("a" * 64)
    for month in ("2026-01", two_runs.name[:7]):
        with two_runs.with_name(f"{month}.000.content").open("a") as file:
            file.write(f'{head}{SECRET}"}}\n{head}{SECRET}')
    assert store.delete("1aaa").leftovers == 6
    assert holders(SECRET) == []
    assert [one.name for one in store.trace().spans] == ["kept", "glued"]
    assert later_format in stored_lines(store_path)


@pytest.mark.parametrize("seed", range(8))
def test_lists_that_build_on_a_deleted_runs_lists_stay_whole(store, store_path, seed):
    rng, chats = random.Random(seed), [[f"shared {n} {FILLER[:900]}" for n in range(3)]]
    writer, given = Writer(store_path, "test", Privacy()), {1: [], 2: [], 3: []}
    for number in range(1, 40):
        run, start = rng.randint(1, 3), rng.choice(chats)
        more = [f"item-{number}-{n}. " + "x" * rng.choice([9, 900, 1500]) for n in range(2)]
        chats.append(chat := start[: rng.randint(3, len(start))] + more)
        given[run] += chat
        writer.write_all(span(number, "call", number, number, run=run, data={"input": chat}))
    expected = whole_runs(store)
    for run in (1, 2):
        store.delete(run_id(run))
        del expected[run_id(run)]
        assert whole_runs(store) == expected
        own = set(given.pop(run)).difference(*given.values())
        assert own and [item for item in own if holders(item.split()[0])] == []


def test_a_pair_that_is_named_after_the_run_loses_the_name(cli, store, store_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_LAYOUT", "run")
    subprocess.run(python(f"afterlog.span({SECRET!r}).end()"), check=True)
    run = store.run().id
    cli("delete", "latest", "--yes")
    assert holders(SECRET) == holders(run, store_path / "traces") == []
    assert [event["type"] for event in store.events()] == ["trace.rewritten"]


def test_verify_tells_a_deletion_from_tampering(cli, store, store_path, two_runs):
    digest = store.verify(seal=True).digest
    assert "verify --seal" in cli("delete", "1aaa", "--yes").stdout
    said = cli("verify").stdout
    assert said.count("intact") == said.count("rewritten by delete") == 2
    assert "`afterlog delete` rewrote" in cli("verify", "--digest", digest, code=1).stdout
    assert store.verify(digest=store.verify(seal=True).digest).ok
    events = next(store_path.glob("traces/test/*.ndjson"))
    events.write_bytes(events.read_bytes().replace(b"kept", b"kelt"))
    assert "BROKEN" in cli("verify", code=1).stdout


def test_a_broken_seal_stays_broken(cli, store, store_path, two_runs):
    write(store_path, span(1, "third", 0, 1, run=3))
    store.verify(seal=True)
    two_runs.write_bytes(two_runs.read_bytes().replace(b"kept", b"kelt"))
    for run in ("1aaa", "3aaa"):
        store.delete(run)
        assert "before `afterlog delete` rewrote it, line 4 of" in cli("verify", code=1).stdout
    assert holders(SECRET) == []


def test_an_open_writer_goes_on_in_a_new_pair(store):
    with afterlog.span(SECRET) as doomed:
        pass
    with afterlog.span("running", text=FILLER):
        store.delete(doomed.run)
        afterlog.span("after", text=FILLER).end()
    trace = store.trace(content=True)
    assert [(one.name, one.status, one.data) for one in trace.spans] == [
        (name, "ok", {"text": FILLER}) for name in ("running", "after")
    ]
    assert holders(SECRET) == []


def test_a_reader_that_is_half_way_misses_and_repeats_nothing(store, store_path):
    for run in (1, 2):
        write(store_path, *(span(n, "x" * 400, n, n, run=run) for n in range(1, 900)))
    expected = list(store.events(run=run_id(2)))
    reading = store.events(run=run_id(2))
    first = [next(reading) for _ in range(3)]
    with afterlog.Store(store_path) as other:
        other.delete(run_id(1))
    assert [*first, *reading] == expected


def test_a_follower_is_not_told_the_old_records_again(store, store_path, two_runs):
    steps = store.index.follow(RecordFilter(), 0)
    assert next(steps) == []
    afterlog.Recorder(scope="test").span("just before").end()
    time.sleep(0.02)
    with afterlog.Store(store_path) as other:
        other.delete(run_id(1))
    types = sorted(found.type for _, found in next(steps))
    assert types == ["span.end", "span.start", "trace.rewritten", "trace.rewritten"]


def test_a_linked_folder_is_left_alone_and_named(cli, store, store_path, tmp_path, two_runs):
    shutil.move(store_path / "traces/other", tmp_path / "outside")
    (store_path / "traces/other").symlink_to(tmp_path / "outside")
    assert "symbolic link" in cli("delete", "1aaa", "--yes", code=1).stdout
    assert len(holders(SECRET, tmp_path / "outside")) == 1
    with pytest.raises(NotFoundError):
        store.run("1aaa")


def test_a_run_from_a_source_with_no_clock(store, store_path):
    ts = "1970-01-01T00:00:00Z"
    (folder := store_path / "traces/test").mkdir(parents=True)
    line = {"v": 1, "ts": ts, "type": "log", "run": run_id(1), "data": {"message": SECRET}}
    (folder / "1970-01.000.ndjson").write_text(json.dumps(line) + "\n")
    assert store.delete("1aaa").records == 1 and holders(SECRET) == []
    assert store.receive(json.dumps(line).encode()).runs == []
