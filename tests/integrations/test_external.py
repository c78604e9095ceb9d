"""Real Logfire and Celery.

pip install logfire celery opentelemetry-instrumentation-celery
pytest -m external tests/integrations
"""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from support import outline, python

pytestmark = pytest.mark.external


CONFIGURE = "logfire.configure(send_to_logfire=False, console=False, inspect_arguments=False)"
INSTRUMENT = "afterlog.instrument('otel')"


@pytest.mark.parametrize("set_up", [f"{CONFIGURE}; {INSTRUMENT}", f"{INSTRUMENT}; {CONFIGURE}"])
def test_logfires_provider(store, cli, set_up):
    pytest.importorskip("logfire")
    code = f"""
        import logfire
        from concurrent.futures import ThreadPoolExecutor
        from logfire.propagate import get_context
        {set_up}
        for i in range(3):
            with logfire.span("turn {{i}}", i=i):
                afterlog.span("ours").end()
        with afterlog.span("request") as request, logfire.span("send"):
            assert request.run in get_context()["traceparent"]
            ThreadPoolExecutor().submit(lambda: afterlog.span("pooled").end()).result()"""
    done = subprocess.run(python(code), capture_output=True, text=True)
    assert done.returncode == 0 and "afterlog" not in done.stderr, done.stderr
    assert [run.name for run in store.runs()] == ["request", "turn 2", "turn 1", "turn 0"]
    assert [span.depth for span in store.trace().spans] == [0, 1, 2]
    shown = [line.split()[0] for line in cli("runs").stdout.splitlines() if "turn" in line]
    assert sorted(store.run(short).name for short in shown) == ["turn 0", "turn 1", "turn 2"]


@pytest.mark.parametrize("pool", ["prefork", "threads"])
@pytest.mark.parametrize(
    "set_up",
    [
        "afterlog.instrument('celery')",
        "afterlog.instrument('otel'); CeleryInstrumentor().instrument()",
    ],
)
def test_a_celery_task_joins_the_run_that_sent_it(store, set_up, pool):
    pytest.importorskip("opentelemetry.instrumentation.celery")
    Path("queue").mkdir()
    tasks = f"""
        import afterlog, celery
        from opentelemetry.instrumentation.celery import CeleryInstrumentor
        {set_up}
        app = celery.Celery("tasks", broker="filesystem://")
        app.conf.broker_transport_options = dict(data_folder_in="queue", data_folder_out="queue")
        @app.task
        def grade():
            afterlog.span("work").end()"""
    Path("tasks.py").write_text(textwrap.dedent(tasks))
    send = """
        import tasks
        for _ in range(2):
            with afterlog.span("request"):
                tasks.grade.delay()"""
    subprocess.run(python(send), check=True)
    command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "-c", "1", "-P", pool]
    with subprocess.Popen(command) as worker:
        deadline = time.monotonic() + 60
        while len(list(store.events(types=["span.end"]))) < 8 and time.monotonic() < deadline:
            time.sleep(0.2)
        worker.terminate()
    names = ["request", "apply_async/tasks.grade", "run/tasks.grade", "work"]
    expected = [(depth, "step", name, "ok") for depth, name in enumerate(names)]
    assert [outline(store.trace(run.id)) for run in store.runs()] == [expected] * 2
