import asyncio
import multiprocessing
import threading
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing.pool import ThreadPool

import pytest
from support import outline

import afterlog


def work(n):
    afterlog.span(f"work {n}").end()
    return n


def runs(store):
    return sorted([span.name for span in store.trace(run.id).spans] for run in store.runs())


FORKED = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("fork"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("make_pool", [ThreadPoolExecutor, ThreadPool, FORKED])
def test_each_task_of_a_shared_pool_goes_under_the_span_that_sent_it(instrument, store, make_pool):
    instrument("threads")
    with afterlog.span("set-up"):
        pool = make_pool(1)
    with pool:
        for n in (1, 2):
            with afterlog.span(f"request {n}"):
                assert list(pool.map(work, [n])) == [n]
        with afterlog.labels(user="u3"):
            list(pool.map(work, [3]))
    assert runs(store) == [["request 1", "work 1"], ["request 2", "work 2"], ["set-up"], ["work 3"]]
    assert store.run().labels == {"user": "u3"}


def test_run_in_executor_threads_and_timers(instrument, store):
    async def main():
        with afterlog.span("request"):
            await asyncio.get_running_loop().run_in_executor(None, work, 1)
            for thread in (threading.Thread(target=work, args=[2]), threading.Timer(0, work, [3])):
                thread.start()
                thread.join()

    instrument("threads")
    asyncio.run(main())
    assert outline(store.trace())[1:] == [(1, "step", f"work {n}", "ok") for n in (1, 2, 3)]


def test_threads_and_pools_act_as_before_and_undo_restores_them(instrument, store):
    before = threading.Thread.start, ThreadPoolExecutor.submit
    with instrument("threads"), afterlog.span("request"), ThreadPoolExecutor() as pool:
        assert pool.submit(dict, self=1, fn=2, func=3).result() == {"self": 1, "fn": 2, "func": 3}
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
        thread = threading.Thread()
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="once"):
            thread.start()
        thread = weakref.ref(thread)
        assert thread() is None
    assert (threading.Thread.start, ThreadPoolExecutor.submit) == before
