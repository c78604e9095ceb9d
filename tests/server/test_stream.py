import json
import signal
import subprocess

from support import python, run_id, span, write


def messages(answer):
    lines = (line for line in answer.iter_lines() if line and line != ":")
    for event, data in zip(lines, lines, strict=True):
        yield event.removeprefix("event: "), json.loads(data.removeprefix("data: "))


def test_it_tells_of_new_records_from_any_writer(served, store_path):
    write(store_path, span(1, "before", 0, 1))
    with served.stream("GET", "/api/stream?send=records") as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        told = messages(answer)
        assert next(told) == ("ready", {})
        write(store_path, span(1, "a\n\nevent: forged", 0, None, run=2))
        event, record = next(told)
        assert (event, record["name"]) == ("record", "a\n\nevent: forged")
        assert next(told) == ("change", {"runs": [run_id(2)]})
    assert served.head("/api/stream").status_code == 200
    assert served.get("/api/stream?run=ffff").status_code == 404


def test_it_tells_of_a_crash_and_ends_with_the_server(served, store):
    code = "with afterlog.span('job'): print(flush=True); input()"
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdout.readline()
        with served.stream("GET", "/api/stream") as answer:
            told = messages(answer)
            assert next(told) == ("ready", {})
            agent.kill()
            agent.wait()
            assert next(told) == ("change", {"runs": [store.run().id]})
            assert served.read("/api/traces")["runs"][0]["status"] == "crashed"
            served.process.send_signal(signal.SIGINT)
            assert list(told) == []
    assert served.process.wait(60) == 0


def test_changes_are_those_of_the_chosen_run(store, store_path):
    write(store_path, span(1, "a", 0, None), span(1, "b", 0, None, run=2))
    changes = store.watch(run="1")
    assert next(changes).runs == []
    write(store_path, span(2, "c", 1, 2, parent=1), span(2, "d", 1, 2, parent=1, run=2))
    change = next(changes)
    assert change.runs == [run_id(1)]
    assert [record["type"] for record in change.records()] == ["span.start", "span.end"]
