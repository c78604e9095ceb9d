"""The index gives the answers of the files, however they arrive and whatever befalls it."""

import os
import random
import shutil
import sqlite3
import subprocess
import zlib
from contextlib import closing

import msgspec
import pytest
from index.samples import answers, append, fresh_answers, overwrite, sample
from support import AFTERLOG, python, record, run_id, span, stored_bytes, write

import afterlog
from afterlog.index.sqlite.schema import SCHEMA_VERSION
from afterlog.model.records import END, START, UPDATE, Process, Usage
from afterlog.model.rows import Run
from afterlog.storage import lines
from afterlog.storage.liveness import this_process


def muddle(rng):
    """Records with ties in time, replayed and replaced calls, loops, and no roots."""
    for number in range(70):
        place = {"run": rng.choice((1, 1, 2, 3, None)), "span": rng.choice((None, *range(1, 7)))}
        kind = rng.choice((START, START, UPDATE, END, "note", "annotation"))
        yield record(
            kind,
            rng.randint(0, 6),
            parent=rng.choice((None, 1, 1, 2, 5)),
            name=f"text {number}",
            kind=rng.choice((None, "model", "tool", "attempt")),
            origin=rng.choice((None, "hook", "import")),
            call=rng.choice((None, None, "a", "b", "c")),
            usage=rng.choice((None, Usage(number, 70 - number))),
            status=rng.choice(("ok", "error")) if kind == END else None,
            data=rng.choice((None, {"stage": f"s{number}"}, {"note": f"text {number}"})),
            **place,
        )


@pytest.mark.parametrize("seed", range(20))
def test_any_order_and_batching_gives_the_answers_of_a_new_index(
    store, store_path, seed, monkeypatch
):
    rng = random.Random(seed)
    files = [store_path / "traces" / name for name in ("a/1.ndjson", "a/2.ndjson", "b/1.ndjson")]
    placed = [(rng.choice(files), msgspec.json.encode(one) + b"\n") for one in muddle(rng)]
    placed += rng.sample(placed, 5)
    with monkeypatch.context() as small:
        small.setattr(lines, "BLOCK_BYTES", rng.choice((1, 700, 5000)))
        for path, line in placed:
            cut = rng.randint(0, len(line))
            append(path, line[:cut])
            rng.choice((*[store.runs] * 4, *[tuple] * 25, lambda: answers(store)))()
            append(path, line[cut:])
        gradual = answers(store)
    assert gradual == fresh_answers(store_path)

    shutil.rmtree(store_path / "traces")
    for path, line in rng.sample(placed, len(placed)):
        append(path, line)
    shuffled = answers(store)
    for key in ("runs", "spend", "scopes", "sql"):
        assert shuffled[key] == gradual[key]
    assert [spans for spans, _ in shuffled["traces"]] == [spans for spans, _ in gradual["traces"]]


def test_a_file_that_grows_a_byte_at_a_time_shows_each_whole_record(store, store_path, tmp_path):
    whole = sample(tmp_path / "other").read_bytes()
    for size in range(1, len(whole) + 1):
        append(store_path / "traces" / "test" / "a.ndjson", whole[size - 1 : size])
        assert len(list(store.events())) == whole[: size + 1].count(b"\n")
    assert answers(store) == fresh_answers(store_path)


@pytest.mark.parametrize("suffix", [".ndjson", ".content"])
def test_a_file_that_is_cut_after_it_was_read(store, store_path, suffix):
    path = sample(store_path).with_suffix(suffix)
    sample(store_path, run=2)
    answers(store)
    for size in range(path.stat().st_size - 2, 0, -path.stat().st_size // 7):
        os.truncate(path, size)
        assert answers(store) == fresh_answers(store_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(b"\n"),
        lambda data: b"".join(line[:40] + line for line in data.splitlines(True)),
        lambda data: b"not json\n\xff\x00\n[1]\n" + b'{"a":' * 5000 + b"\n" + data,
    ],
    ids=["bom", "crlf", "empty lines", "no last newline", "glued to torn lines", "rubbish"],
)
def test_files_as_editors_and_crashes_leave_them(store, store_path, change):
    events = sample(store_path)
    clean = answers(store)
    for path in (events, events.with_suffix(".content")):
        path.write_bytes(change(path.read_bytes()))
    assert answers(store) == fresh_answers(store_path) == clean


def test_a_pair_reads_the_same_in_another_store_and_counts_once(store, store_path, tmp_path):
    events = sample(tmp_path / "other")
    with afterlog.Store(tmp_path / "other") as other:
        original = answers(other)
    shutil.copytree(events.parent, store_path / "traces" / "test")
    assert answers(store) == original
    for path in events.parent.iterdir():
        shutil.copy(path, store_path / "traces" / "test" / f"again{path.suffix}")
    assert answers(store) == original


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.with_name("index.db-wal").write_bytes(b"\xff" * 9000),
        lambda path: execute(path, "PRAGMA user_version = 999"),
        lambda path: execute(path, "DROP TABLE runs"),
        lambda path: execute(path, "UPDATE runs SET body = '{'"),
        lambda path: execute(path, "UPDATE segments SET length = 40"),
        lambda path: execute(path, "UPDATE content SET offset = offset + 100"),
        lambda path: execute(path, "UPDATE summaries SET body = substr(body, 1, 40)"),
        lambda path: (path.unlink(), path.mkdir()),
    ],
)
def test_a_damaged_index(store, store_path, damage):
    write(store_path, *(span(number, "step", 0, 1, run=2) for number in range(1, 200)))
    sample(store_path)
    before = answers(store)
    store.close()
    damage(store_path / "index.db")
    assert answers(store) == before


def test_the_schema_version_goes_up_when_the_tables_or_the_run_change(store, store_path):
    sample(store_path)
    store.runs()
    with closing(sqlite3.connect(store_path / "index.db")) as db:
        columns = db.execute(
            """SELECT tbl_name, c.name FROM sqlite_master, pragma_table_info(tbl_name) AS c
               WHERE sqlite_master.type = 'table' ORDER BY 1, cid"""
        ).fetchall()
    checksum = zlib.crc32(ascii((columns, Run.__struct_fields__)).encode())
    assert (SCHEMA_VERSION, checksum) == (6, 907520101), "Increase SCHEMA_VERSION, then these"


def test_any_page_of_the_index_can_be_lost(store, store_path):
    sample(store_path)
    before, path = answers(store), store_path / "index.db"
    store.close()
    good = path.read_bytes()
    for offset in range(0, len(good), 4096):
        path.write_bytes(good)
        overwrite(path, offset, b"\xa5" * 4096)
        assert answers(store) == before
        store.close()


def test_an_index_that_is_deleted_or_rebuilt_under_a_reader(store, store_path):
    sample(store_path)
    answers(store)
    (store_path / "index.db").unlink()
    sample(store_path, run=2)
    assert answers(store) == fresh_answers(store_path)
    with afterlog.Store(store_path) as other:
        other.index.rebuild()
        sample(store_path, run=3)
        assert answers(other) == answers(store) == fresh_answers(store_path)


@pytest.mark.parametrize("index", ["none", "closed", "in use", "damaged"])
def test_a_read_only_store_goes_on_from_its_index(store, store_path, index):
    sample(store_path)
    if index != "none":
        answers(store)
    if index != "in use":
        store.close()
    if index == "damaged":
        overwrite(store_path / "index.db", 4096, b"\xa5" * 40_000)
    sample(store_path, run=2)
    before = stored_bytes(store_path)
    for path in (store_path, *store_path.rglob("*")):
        path.chmod(0o500 if path.is_dir() else 0o400)
    # Root ignores permissions, unless it gives up its capabilities.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []
    code = """
        import os
        store = afterlog.Store()
        assert not os.access(store.path, os.W_OK)
        from afterlog.storage import lines
        parsed, parse = [], lines.parse
        lines.parse = lambda block: parsed.append(block) or parse(block)
        store.scopes()
        print(b"task 1" in b"".join(parsed), end=" ")
        print(len(store.runs()), len(store.search("end 2")), store.sql("SELECT 1 FROM spans").rows)
    """
    try:
        done = subprocess.run([*drop, *python(code)], capture_output=True, text=True)
    finally:
        for path in (store_path, *store_path.rglob("*")):
            path.chmod(0o700)
    read_again = index in ("none", "damaged")
    assert (done.stdout, done.stderr) == (f"{read_again} 2 1 {[(1,)] * 6}\n", "")
    assert stored_bytes(store_path) == before


def test_reading_makes_no_store(store, store_path):
    assert not any(answers(store)["sql"])
    assert not store_path.exists()


def test_only_new_bytes_are_read(store, store_path, monkeypatch):
    for run in range(1, 10):
        sample(store_path, run, scope=f"s{run}")
    store.search("anything")
    store.runs()
    store.close()
    parsed, parse = [], lines.parse
    monkeypatch.setattr(lines, "parse", lambda block: parsed.append(block) or parse(block))
    os.utime(next(store_path.rglob("*.ndjson")))
    assert (len(store.runs()), parsed) == (9, [])
    write(store_path, record("note", 6, run=7), scope="s7")
    assert store.runs() and parsed[0].count(b"\n") == 1
    assert all(run_id(7).encode() in line for block in parsed for line in block.splitlines())


def test_a_tail_of_none_and_a_filter_by_type(store, store_path, cli):
    sample(store_path)
    assert cli("events", "--tail", "0", "--json").stdout == ""
    assert [event["id"] for event in store.events(types=["note"])] == ["e1"]
    assert len(list(store.events(tail=10**30))) == 7


def test_a_host_has_the_runs_that_it_wrote_to_and_this_one_those_that_name_none(store, store_path):
    write(store_path, span(1, "shared", 0, 9, writer=Process("laptop", 1)))
    write(store_path, span(2, "step", 1, 2, parent=1, writer=Process("ci", 1)))
    write(store_path, span(1, "imported", 0, 1, run=2), record("deploy", 1, run=None))
    for host, name in {"laptop": "shared", "ci": "shared", this_process().host: "imported"}.items():
        assert [run.name for run in store.runs(host=host)] == [name]
        assert len(list(store.events(host=host, types=["deploy"]))) == (name == "imported")


def test_a_source_is_inherited(store, store_path):
    write(store_path, span(1, "top", 0, 3, source="bin/a.py"), record("inside", 1, span=1))
    write(store_path, span(1, "other", 0, 3, run=2), record("loose", 1, run=None))
    assert [event["type"] for event in store.events(source="a.*")] == [START, "inside", END]


@pytest.mark.parametrize("gradual", [False, True])
def test_a_later_note_makes_no_run_longer(store, store_path, gradual):
    write(store_path, span(1, "open", 0, None), record("log", 5, span=1))
    write(store_path, span(1, "one", 0, 1, run=2), span(2, "two", 1, 5, run=2))
    write(store_path, record("log", 0, run=3), record("log", 5, run=3))
    if gradual:
        store.runs()
    write(store_path, *(record("annotation", 86_400, run=run, span=1) for run in (1, 2, 3, 4)))
    traces = [store.trace(run_id(run)) for run in (1, 2, 3, 4)]
    assert [trace.run.wall_ms for trace in traces] == [5000, 5000, 5000, 0]
    assert [trace.root.end_us for trace in traces] == [trace.run.end_us for trace in traces]
    assert [trace.events[-1].type for trace in traces] == ["annotation"] * 4


def test_a_folder_whose_name_is_not_text_is_named(store_path, cli):
    folder = sample(store_path).parent
    folder.rename(folder.with_name("caf\udce9"))
    assert "caf\\udce9" in cli("runs", code=1).stderr


def test_a_command_says_when_its_own_files_have_skipped_lines(store_path, cli):
    with afterlog.Recorder(store_path, scope="a b").span("good"):
        pass
    path = sample(store_path)
    append(path, b'\n{"v":1,"ts":"2026-12')
    assert cli("runs").stderr == ""

    sample(store_path, run=2)
    append(path, b"not json\n")
    note = (
        f"Skipped 2 unreadable lines in traces/test/{path.name}, so this may be incomplete. "
        "See: afterlog doctor\n"
    )
    for words in (["runs"], ["show", run_id(1)], ["report", "--scope", "test"], ["events"]):
        done = cli(*words, "--json")
        assert (done.stderr, "Skipped" in done.stdout) == (note, False)
    for words in (["runs", "--scope", "a b"], ["show"], ["cost", "--since", "2026-12-09"]):
        assert "Skipped" not in cli(*words).stderr

    append(store_path / "traces" / "a%20b" / "rubbish.ndjson", b"[]\n")
    assert "1 unreadable line in traces/a%20b/rubbish" in cli("runs", "--scope", "a b").stderr
    assert "3 unreadable lines in 2 files" in cli("runs").stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_the_output(store_path):
    sample(store_path)
    with open("/dev/full", "w") as full:
        done = subprocess.run([AFTERLOG, "runs", "--json"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
