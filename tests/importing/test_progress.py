"""Import is incremental, and safe to repeat, interrupt or run twice at once."""

import json
import os
import signal
import subprocess
import tempfile
import time
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from importing.transcripts import (
    Claude,
    append,
    busy_claude,
    busy_codex,
    busy_gemini,
    encode,
    everything,
    save,
    spans,
    totals,
)
from support import AFTERLOG, stored_bytes

import afterlog
from afterlog.formats import source
from afterlog.importing.batch import Job, shares_of
from afterlog.importing.find import Candidate
from afterlog.storage import workers

SESSIONS = {"claude": busy_claude().rows, "codex": busy_codex().rows, "gemini": busy_gemini()}
each_agent = pytest.mark.parametrize("agent", SESSIONS)


def imported(*pieces):
    """What a store holds after a file grew by these pieces, with an import after each."""
    with tempfile.TemporaryDirectory(dir=".") as folder, afterlog.Store(f"{folder}/s") as store:
        (path := Path(folder, "project", "session.jsonl")).parent.mkdir()
        for piece in pieces:
            append(path, piece)
            result = store.import_files(path)
        return everything(store), result


@each_agent
def test_line_by_line_equals_one_import_wherever_it_stops(agent, store):
    lines, path = encode(SESSIONS[agent]), Path("project", "session.jsonl")
    path.parent.mkdir()
    for count, line in enumerate(lines, 1):
        append(path, line)
        store.import_files(path)
        assert everything(store) == imported(b"".join(lines[:count]))[0], count


@each_agent
@settings(max_examples=12)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=5))
def test_a_file_cut_at_any_bytes_equals_one_import(agent, shares):
    whole = b"".join(encode(SESSIONS[agent]))
    cuts = [0, *sorted(int(share * len(whole)) for share in shares), len(whole)]
    pieces = [whole[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    assert imported(*pieces)[0] == imported(whole)[0]


@each_agent
def test_a_file_as_people_save_it_reads_the_same(agent):
    clean = b"".join(encode(SESSIONS[agent]))
    saved = b"\xef\xbb\xbf\r\n" + clean.replace(b"\n", b"\r\n\r\n").rstrip()
    found, result = imported(saved)
    assert (found, result.skipped) == (imported(clean)[0], {})
    assert found


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@each_agent
@settings(max_examples=40)
@given(st.randoms(use_true_random=False))
def test_a_wrong_value_costs_at_most_its_row(agent, random):
    rows = json.loads(json.dumps(SESSIONS[agent]))
    odd = [None, -1, 1e300, 10**30, True, "", "\ud800", [], [[1]], {}, {"text": 1}, float("nan")]
    for holder, key in random.sample(list(places(rows[3:]))[1:], 6):
        holder[key] = random.choice(odd)
    found, result = imported(b"".join(encode(rows)))
    assert result.problems == []
    assert found


def test_values_that_json_readers_stumble_on_are_replaced(store):
    deep = json.loads("[" * 70 + "]" * 70)
    for n, odd in enumerate([float("nan"), 2**70, deep]):
        store.import_files(Claude().user(0, "Go").use(n, f"m{n}", f"t{n}", x=odd).save(f"{n}.json"))
    nan, big, nested = (span.data["input"]["x"] for span in spans(store, "tool"))
    assert (nan, big) == ("NaN", f"[71-bit integer: {2**70}]")
    assert "deeper than 64 levels" in str(nested)


def test_unknown_and_bad_rows_are_counted_once(store):
    path = busy_claude().note("from-the-future").save()
    append(path, b"not json\n" + b"[" * 100_000 + b"\n")
    assert store.import_files(path).skipped == {"from-the-future": 1, "unreadable line": 2}
    append(path, b'{"type":"newer"}\n')
    assert store.import_files(path).skipped == {"newer": 1}
    assert store.run().model_calls == 5


def test_half_a_character_in_an_id_costs_nothing(store):
    session = Claude().user(0, "<command-name>/go</command-name>", uuid="\ud800")
    for rows in (session.rows[:], session.reply(1, "m", "Done", "end_turn").rows):
        result = store.import_files(save("s.jsonl", rows))
        assert (result.problems, result.skipped) == ([], {})
    assert (store.run().name, store.run().model_calls) == ("/go", 1)


def test_a_rewritten_file_is_read_from_its_start(store):
    path = busy_claude().save()
    store.import_files(path)
    save(path, busy_codex().rows * 3)
    store.import_files(path)
    assert {run.agents for run in store.runs()} == {("claude-code",), ("codex",)}


def long_session(calls, text, session="long"):
    rows = Claude(session).user(0, "Go")
    for n in range(calls):
        call = f"{session}-{n}"
        rows.use(2 * n + 1, f"m{call}", f"t{call}").result(2 * n + 2, f"t{call}", f"{call} {text}")
    return rows.reply(2 * calls + 1, f"last-{session}", "Done", "end_turn")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of reads")
def test_work_is_in_proportion_to_the_new_bytes(store, store_path):
    session = long_session(300, "x" * 20_000)
    path = session.save("all/long.jsonl")
    for number in range(30):
        long_session(2, "y" * 20_000, f"s{number}").save(f"all/{number}.jsonl")
    store.import_files("all")
    state = (store_path / "state.ndjson").stat().st_size
    assert state < 31 * 500

    before = bytes_read()
    assert store.import_files("all").unchanged == 31
    assert bytes_read() - before < state + 1000

    stored = len(stored_bytes(store_path))
    append(path, encode(session.user(700, "More").rows)[-1])
    before = bytes_read()
    assert store.import_files("all").files == {"Claude Code": 1}
    assert bytes_read() - before < path.stat().st_size / 10
    assert len(stored_bytes(store_path)) - stored < 3000


def test_a_large_file_is_streamed_and_a_large_line_is_kept_whole(store):
    path = long_session(400, "x" * 100_000).save()
    tracemalloc.start()
    store.import_files(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4
    result = store.import_files(long_session(1, "z" * 16_000_000, "wide").save("wide.jsonl"))
    assert spans(store, "tool", *result.runs)[0].data["output"] == "wide-0 " + "z" * 16_000_000


def test_a_line_past_the_limit_costs_only_itself(store, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 5000)
    result = store.import_files(long_session(1, "x" * 12_000).save())
    assert list(result.skipped.values()) == [1]
    assert store.run().model_calls == 2


@pytest.fixture
def tree(tmp_path):
    """Enough to be shared among processes. It returns the totals of a clean import."""
    for number in range(40):
        long_session(10, "x" * 50_000, f"s{number}").save(f"tree/{number}.jsonl")
    return {"tool_calls": 400, "model_calls": 440, "input": 4400, "output": 2200}.items()


def test_one_huge_file_gets_a_process_to_itself(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    sizes = [*[100_000] * 500, 90_000_000]
    shares = shares_of([Job(Candidate(str(n)), None, size) for n, size in enumerate(sizes)])
    large, small = ([job.size for batch in share for job in batch] for share in shares)
    assert (large, small) == (sizes[500:], sizes[:500])


def test_two_imports_at_once_write_each_record_once(tree, store, store_path):
    both = [subprocess.Popen([AFTERLOG, "import", "tree"], stdout=subprocess.DEVNULL) for _ in "ab"]
    assert [process.wait() for process in both] == [0, 0]
    assert totals(store.runs()).items() >= tree
    lines = b"".join(p.read_bytes() for p in store_path.rglob("traces/*/*.ndjson")).splitlines()
    assert len(lines) == len(set(lines))


def test_a_killed_import_is_finished_by_the_next(tree, store, store_path, cli):
    process = subprocess.Popen([AFTERLOG, "import", "tree"], stdout=subprocess.DEVNULL)
    while process.poll() is None and not (store_path / "state.ndjson").exists():
        time.sleep(0.001)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    cli("import", "tree")
    assert totals(store.runs()).items() >= tree
    assert {(run.spans, run.status) for run in store.runs()} == {(23, "ok")}


def test_records_written_again_change_nothing(store, store_path):
    files = [save(f"{agent}.jsonl", rows) for agent, rows in SESSIONS.items()]
    store.import_files(*files)
    before, events = everything(store), list(store.events())
    (store_path / "state.ndjson").unlink()
    assert len(store.import_files(*files).runs) == 3
    assert (everything(store), list(store.events())) == (before, events)


def test_a_run_outlives_its_source_and_the_index(store, store_path):
    store.import_files(path := busy_claude().save())
    before = everything(store)
    store.close()
    for file in (path, *store_path.glob("index.db*")):
        file.unlink()
    with afterlog.Store() as again:
        assert everything(again) == before


def test_a_pruned_run_does_not_come_back(store, store_path, cli):
    store.import_files(path := busy_claude().save())
    cli("clear", "shop", "--yes")
    assert not store.import_files(path.rename("moved.jsonl")).runs
    assert (store.runs(), stored_bytes(store_path / "traces")) == ([], b"")


def test_replaced_progress_is_dropped_and_other_state_is_kept(store, store_path):
    store.import_files(path := busy_claude().save())
    state = store_path / "state.ndjson"
    line, pruned = state.read_bytes(), b'{"type":"pruned","run":"abc","until_us":1}\n'
    state.write_bytes(line * 3000 + line[:40] + pruned)
    assert store.import_files(path).unchanged == 1
    assert state.read_bytes() == line + pruned


def test_secrets_reach_no_file(store, store_path):
    key = "sk-ant-" + "api03-Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1JkLmNbVcXz0987654321"
    session = Claude().user(0, f"{'word ' * 95}{key}").use(1, "m", "t", command=f"login {key}")
    session.result(2, "t", f"Exit code 1\nerror: {'x' * 970} {key} is wrong", error=True)
    session.note("ai-title", aiTitle=key).reply(3, "m2", key).save(f"{key}/session.jsonl")
    store.import_files(".")
    assert store.run().tool_errors == 1
    assert key[:16].encode() not in stored_bytes(store_path)


@each_agent
def test_the_order_of_a_rows_keys_does_not_matter(agent):
    rows = SESSIONS[agent]
    lines = (json.dumps(row, sort_keys=True).encode() + b"\n" for row in rows)
    assert imported(b"".join(lines))[0] == imported(b"".join(encode(rows)))[0]
