import asyncio
import contextlib
import contextvars
import gc
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import python

import afterlog
from afterlog.recording import context


def parents(store):
    trace = store.trace()
    return {span.name: trace.parent(span).name for span in trace.spans[1:]}


def statuses(store):
    return {span.name: span.status for span in store.trace().spans}


@contextlib.contextmanager
def paused(code):
    """A process that runs the code, then sleeps."""
    code = textwrap.dedent(code) + "\nprint(flush=True); import time; time.sleep(60)"
    with subprocess.Popen(python(code), stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def test_a_killed_writer_loses_nothing_and_shows_what_was_in_flight(store):
    code = """
        afterlog.span("run").__enter__()
        for n in range(100): afterlog.span(f"child {n}").end()
        afterlog.span("last")"""
    with paused(code) as process:
        assert (store.run().status, statuses(store)["last"]) == ("running", "running")
        assert len(store.runs(status="running", since="now")) == 1
        process.send_signal(signal.SIGKILL)
        process.wait()
    finished = {f"child {n}": "ok" for n in range(100)}
    assert statuses(store) == {"run": "crashed", **finished, "last": "crashed"}
    assert (store.run().status, store.run().duration_ms) == ("crashed", None)
    assert store.trace().spans[-1].duration_ms is None
    assert (len(store.runs(status="crashed")), store.runs(status="unfinished")) == (1, [])


def test_a_run_is_running_while_a_background_child_outlives_its_root(store):
    with afterlog.span("root"):
        background = afterlog.span("background")
    assert (store.run().status, statuses(store)["root"]) == ("running", "ok")
    background.end()
    assert store.run().status == "ok"


def test_after_a_fork_each_record_is_written_once_with_its_own_id(store):
    code = """
        import os
        with afterlog.span("root"):
            afterlog.span("before").end()
            child = os.fork()
            for n in range(50): afterlog.span(f"{'parent' if child else 'child'} {n}").end()
            os.waitpid(child, 0) if child else os._exit(0)"""
    subprocess.run(python(code), check=True)
    assert set(parents(store).values()) == {"root"}
    assert (len(statuses(store)), len(list(store.events()))) == (102, 204)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_keeps_every_span_and_the_killed_one_is_crashed(store, tmp_path, method):
    script = tmp_path / "pool.py"
    script.write_text(
        textwrap.dedent(f"""
        import afterlog, multiprocessing, os, time
        def work(n):
            with afterlog.span(f"task {{n}}"):
                if n == 0: os.kill(os.getpid(), 9)
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            with afterlog.span("root"), context.Pool(2, maxtasksperchild=1) as pool:
                results = [pool.apply_async(afterlog.carry(work), [n]) for n in range(10)]
                for result in results[1:]: result.get()
        """)
    )
    subprocess.run([sys.executable, script], check=True)
    finished = {f"task {n}": "ok" for n in range(1, 10)}
    assert statuses(store) == {"root": "ok", "task 0": "crashed", **finished}
    assert set(parents(store).values()) == {"root"}


def test_work_on_a_thread_pool_and_in_a_subprocess_sits_under_its_caller(store):
    @afterlog.traced
    def caller():
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(afterlog.carry(lambda n: afterlog.span(f"thread {n}").end()), range(6)))
        subprocess.run(python("afterlog.span('child').end()"), env=afterlog.environ(), check=True)

    caller()
    assert parents(store) == {f"thread {n}": "caller" for n in range(6)} | {"child": "caller"}


def test_threads_with_their_own_runs_do_not_mix(store):
    barrier = threading.Barrier(30)

    def work(n):
        with afterlog.span(str(n)):
            barrier.wait()
            for _ in range(10):
                afterlog.span(str(n)).end()

    with ThreadPoolExecutor(30) as pool:
        list(pool.map(work, range(30)))
    traces = [store.trace(run.id) for run in store.runs()]
    assert sorted([s.name for s in t.spans] for t in traces) == sorted(
        [str(n)] * 11 for n in range(30)
    )


def test_tasks_keep_their_parent_even_after_it_ends(store):
    @afterlog.traced
    async def late():
        await asyncio.sleep(0)
        afterlog.span("inner").end()

    async def main():
        with afterlog.span("root"):
            tasks = [asyncio.create_task(late()), asyncio.create_task(asyncio.sleep(0))]
            doomed = asyncio.create_task(afterlog.traced("doomed")(asyncio.sleep)(9))
        await asyncio.gather(*tasks)
        doomed.cancel()
        await asyncio.wait([doomed])

    asyncio.run(main())
    assert parents(store) == {"late": "root", "inner": "late", "doomed": "root"}
    assert statuses(store)["doomed"] == "cancelled"


def _stream():
    with afterlog.span("stream"):
        for n in range(3):
            afterlog.span(f"chunk {n}").end()
            yield n


@afterlog.traced("stream")
def _traced_stream():
    for n in range(3):
        afterlog.span(f"chunk {n}").end()
        yield n


@pytest.mark.parametrize("stream", [_stream, _traced_stream])
def test_a_generator_adopts_its_own_work_and_never_its_consumers(store, stream):
    with afterlog.span("root"):
        chunks = stream()
        next(chunks)
        afterlog.span("between").end()
        next(chunks)
        del chunks
        gc.collect()
        afterlog.span("later").end()
    own = {"chunk 0": "stream", "chunk 1": "stream"}
    assert parents(store) == {"stream": "root", "between": "root", "later": "root", **own}
    assert statuses(store)["stream"] == "cancelled"


async def _inside():
    afterlog.span("inside").end()


async def _async_stream():
    with afterlog.span("stream"):
        await asyncio.gather(_inside())
        yield 1
        yield 2


@afterlog.traced("stream")
async def _traced_async_stream():
    await asyncio.gather(_inside())
    yield 1
    yield 2


@pytest.mark.parametrize("stream", [_async_stream, _traced_async_stream])
def test_an_async_generator_can_be_closed_from_another_task(store, stream):
    async def main():
        with afterlog.span("root"):
            chunks = stream()
            await anext(chunks)
            afterlog.span("between").end()
            await asyncio.create_task(chunks.aclose())
            afterlog.span("later").end()

    asyncio.run(main())
    assert parents(store) == {
        "stream": "root",
        "inside": "stream",
        "between": "root",
        "later": "root",
    }
    assert len(list(store.events(types=["span.end"]))) == 5


def test_a_traced_generator_takes_sent_values_and_thrown_errors(store):
    @afterlog.traced
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            return "caught"

    generator = echo()
    assert (next(generator), generator.send(5)) == ("ready", 5)
    with pytest.raises(StopIteration, match="caught"):
        generator.throw(KeyError())
    assert (store.run().status, store.trace().root.data) == ("ok", {"output": "caught"})


def test_a_context_manager_made_from_a_generator_is_a_parent(store):
    @contextlib.contextmanager
    def phase():
        with afterlog.span("phase"):
            yield

    with afterlog.span("root"), phase():
        afterlog.span("work").end()
    assert parents(store) == {"phase": "root", "work": "phase"}


@contextlib.contextmanager
def _phase(name):
    with afterlog.span(name):
        yield


def _stream_in_a_context_manager():
    with _phase("stream"):
        for n in range(3):
            afterlog.span(f"chunk {n}").end()
            yield n


@pytest.mark.parametrize("stream", [_stream, _traced_stream, _stream_in_a_context_manager])
def test_a_generator_keeps_its_span_when_each_step_has_a_new_context(store, stream):
    chunks = stream()
    with ThreadPoolExecutor(2) as pool:
        while pool.submit(contextvars.Context().run, next, chunks, None).result() is not None:
            pass
    assert parents(store) == {f"chunk {n}": "stream" for n in range(3)}
    assert [run.status for run in store.runs()] == ["ok"]
    assert not context._spans_in_generators


def test_generators_that_take_turns_in_new_contexts_keep_their_own_nested_spans(store):
    def stream(name):
        with afterlog.span(name):
            yield
            with afterlog.span(f"{name} part"):
                yield
                with afterlog.span(f"{name} tool"):
                    (lambda: afterlog.span(f"{name} call").end())()
            yield
            afterlog.span(f"{name} last").end()

    streams = [stream("a"), stream("b")]
    with afterlog.span("root"):
        for chunks in streams * 4:
            contextvars.copy_context().run(next, chunks, None)
    expected = {"": "root", " part": "{}", " tool": "{} part", " call": "{} tool", " last": "{}"}
    assert parents(store) == {
        name + child: parent.format(name) for name in "ab" for child, parent in expected.items()
    }


def test_work_that_a_generator_hands_on_stays_under_its_span(store):
    def stream():
        with afterlog.span("stream"):
            yield afterlog.carry(lambda: afterlog.span("work").end())

    chunks = stream()
    work = next(chunks)
    work()
    chunks.close()
    assert parents(store) == {"work": "stream"}


@pytest.mark.parametrize("convert", [str, str.encode])
def test_a_traceparent_carries_a_run_through_a_queue(store, convert):
    with afterlog.span("request"), afterlog.span("enqueue") as enqueue:
        sent = afterlog.traceparent()
    assert (sent, afterlog.traceparent()) == (f"00-{enqueue.run}-{enqueue.id}-01", "")
    with afterlog.span("worker"):
        with afterlog.resume(convert(sent)):
            assert afterlog.traceparent() == sent
            afterlog.span("job").end()
        afterlog.span("idle").end()
    assert parents(store) == {"idle": "worker"}
    spans = store.trace(enqueue.run).spans
    assert [(span.depth, span.name) for span in spans] == [
        *enumerate(["request", "enqueue", "job"])
    ]


@pytest.mark.parametrize("sent", [None, "", "junk", b"\xff", 7, f"00-{'0' * 32}-{'b' * 16}-01"])
def test_to_resume_nothing_changes_nothing(store, sent):
    with afterlog.span("root"), afterlog.resume(sent):
        afterlog.span("job").end()
    assert parents(store) == {"job": "root"}


def test_a_run_whose_sender_records_nothing_is_whole(store):
    with afterlog.resume(f"00-{'a' * 32}-{'b' * 16}-01") as sender:
        sender.set(seen=True)
        afterlog.span("job").end()
    assert [(run.id, run.name, run.status) for run in store.runs()] == [("a" * 32, "job", "ok")]
