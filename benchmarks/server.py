"""Compare `afterlog serve` with MLflow's server: start-up, memory, OTLP intake and size.

Both run in a network namespace that has only loopback.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import harness
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SPANS, PER_REQUEST, PER_RUN, LARGE_RUN = 20_000, 500, 20, 50_000
PORT, IDLE_SECONDS = 4318, 5
HEADERS = {"authorization": "Bearer t", "x-mlflow-experiment-id": "0"}


class Server(NamedTuple):
    """How to start a server, check that it is ready, and count the spans of a run in it."""

    command: Callable[[Path], list[str]]
    ready_path: str
    count_spans: Callable[[HTTPConnection, str], int]


def http_request(connection: HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    headers = HEADERS | ({"content-type": "application/x-protobuf"} if body else {})
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    content = response.read()
    assert response.status == 200, (path, response.status, content[:300])
    return content


def afterlog() -> Server:
    return Server(
        lambda folder: [harness.AFTERLOG, "serve", "--no-open", "--token=t", f"--store={folder}"],
        "/api/traces",
        lambda connection, run: len(
            json.loads(http_request(connection, f"/api/traces/{run}"))["spans"]
        ),
    )


def mlflow(program: str) -> Server:
    def command(folder: Path) -> list[str]:
        fastest_settings = ["env", "MLFLOW_WORKERS=1", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false"]
        paths = [
            f"--backend-store-uri=sqlite:///{folder}/db",
            f"--artifacts-destination={folder}/files",
        ]
        return [*fastest_settings, program, "server", "--host=127.0.0.1", f"--port={PORT}", *paths]

    def count_spans(connection: HTTPConnection, run: str) -> int:
        body = http_request(connection, f"/api/3.0/mlflow/traces/get?trace_id=tr-{run}")
        return len(json.loads(body)["trace"]["spans"])

    return Server(command, "/health", count_spans)


def requests(spans: int, per_run: int) -> tuple[list[bytes], str]:
    """Return request bodies with 1 kB of text a span and each root last, and the last run's id."""
    rng, bodies = random.Random(spans), []
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(5000)]
    started = time.time_ns() - 3600 * 10**9
    for first in range(0, spans, PER_REQUEST):
        request = ExportTraceServiceRequest()
        resource_spans = request.resource_spans.add()
        resource_spans.resource.attributes.add(key="service.name", value={"string_value": "bench"})
        scope_spans = resource_spans.scope_spans.add(scope={"name": "bench"})
        for number in range(first, first + PER_REQUEST):
            position = number % per_run
            if position == 0:
                run, root = rng.randbytes(16), rng.randbytes(8)
            last = position == per_run - 1
            name, attributes = span_fields(
                position, last, " ".join(rng.choices(words, k=180))[:1000]
            )
            span = scope_spans.spans.add(
                trace_id=run,
                span_id=root if last else rng.randbytes(8),
                parent_span_id=b"" if last else root,
                name=name,
                start_time_unix_nano=started + (number - position if last else number) * 10**7,
                end_time_unix_nano=started + (number + 1) * 10**7,
            )
            for key, value in attributes.items():
                value_type = "int_value" if isinstance(value, int) else "string_value"
                span.attributes.add(key=f"gen_ai.{key}", value={value_type: value})
        bodies.append(request.SerializeToString())
    return bodies, run.hex()


def span_fields(position: int, root: bool, text: str) -> tuple[str, dict[str, Any]]:
    def messages(role: str, content: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": content}]}])

    if position % 2 and not root:
        tool = {"tool.name": "read_file", "tool.call.arguments": f'{{"path":"src/{position}.py"}}'}
        return "read_file", tool | {"operation.name": "execute_tool", "tool.call.result": text}
    conversation = {
        "input.messages": messages("user", text[:700]),
        "output.messages": messages("assistant", text[700:]),
    }
    if root:
        return "agent", conversation | {"operation.name": "invoke_agent"}
    usage = {"request.model": "gpt-5-mini", "usage.input_tokens": 180, "usage.output_tokens": 70}
    return "chat", conversation | usage | {"operation.name": "chat"}


@contextmanager
def running(server: Server, folder: Path) -> Iterator[tuple[int, float]]:
    """Run the server, and yield its process group and the seconds it took to become ready."""
    folder.mkdir(exist_ok=True)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    process = subprocess.Popen(server.command(folder), start_new_session=True, **quiet)
    try:
        while True:
            assert process.poll() is None, "the server stopped"
            with suppress(ConnectionError):
                http_request(connect(), server.ready_path)
                break
            time.sleep(0.005)
        yield process.pid, time.perf_counter() - started
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait()
        while members(process.pid):
            time.sleep(0.05)


def connect() -> HTTPConnection:
    return HTTPConnection("127.0.0.1", PORT)


def members(group: int) -> list[Path]:
    """Return the /proc folders of the live processes in a process group."""
    processes = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, process_group = (folder / "stat").read_text().rpartition(")")[2].split()[:3]
            if int(process_group) == group and state != "Z":
                processes.append(folder)
    return processes


def megabytes(group: int) -> float:
    pages = sum(int((process / "statm").read_text().split()[1]) for process in members(group))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def idle_percent(group: int) -> float:
    def nanoseconds() -> int:
        threads = (path for process in members(group) for path in process.glob("task/*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in threads)

    before = nanoseconds()
    time.sleep(IDLE_SECONDS)
    return max(0, nanoseconds() - before) / IDLE_SECONDS / 1e7


def measure(server: Server, folder: Path, bodies: list[bytes], last: str) -> dict[str, float]:
    with running(server, folder):  # the first start also makes the database
        pass
    with running(server, folder) as (group, ready):
        time.sleep(1)
        figures = {"ready": ready, "memory": megabytes(group), "cpu": idle_percent(group)}
        connection, started = connect(), time.perf_counter()
        for body in bodies:
            http_request(connection, "/v1/traces", body)
        assert server.count_spans(connection, last) == PER_RUN
        figures["rate"] = SPANS / (time.perf_counter() - started)
    return figures | {"bytes": harness.folder_bytes(folder) / SPANS}


def large_run(folder: Path) -> None:
    bodies, run = requests(LARGE_RUN, LARGE_RUN)
    with running(afterlog(), folder) as (group, _):
        connection, path = connect(), f"/api/traces/{run}"
        for body in bodies:
            http_request(connection, "/v1/traces", body)
        http_request(connection, "/api/traces")
        started = time.perf_counter()
        body = http_request(connection, path)
        first = f"{time.perf_counter() - started:.2f} s, {len(body) / 1e6:.1f} MB"
        harness.row(f"GET a run of {LARGE_RUN:,} spans", first)
        step = f"{path}/steps/{json.loads(body)['spans'][LARGE_RUN // 2]['id']}"
        seconds = harness.medians({"step": lambda: http_request(connection, step)})["step"]
        harness.row("GET one of its spans", f"{seconds * 1000:.0f} ms")
        connection.request("GET", "/api/stream", headers=HEADERS)
        assert connection.getresponse().readline() == b"event: ready\n"
        harness.row("Idle CPU with a viewer listening", f"{idle_percent(group):.2f}%")


def compare(mlflow_program: str, folder: Path, rounds: int) -> None:
    servers = {"afterlog": afterlog(), "mlflow": mlflow(mlflow_program)}
    bodies, last_run = requests(SPANS, PER_RUN)
    results: dict[str, list[dict[str, float]]] = {name: [] for name in servers}
    for number in range(rounds):
        for name, server in servers.items():
            results[name].append(measure(server, folder / f"{name}-{number}", bodies, last_run))
    harness.heading(f"Server: {SPANS:,} OTLP spans with 1 kB of text, {PER_REQUEST} a request")
    for key, work, template in (
        ("ready", "Ready in", "{:.2f} s"),
        ("memory", "Idle memory", "{:.0f} MB"),
        ("rate", "Spans a second until queryable", "{:,.0f}"),
        ("bytes", "Bytes a span, with the index", "{:,.0f}"),
        ("cpu", "Idle CPU", "{:.2f}%"),
    ):
        ours = statistics.median(result[key] for result in results["afterlog"])
        theirs = statistics.median(result[key] for result in results["mlflow"])
        if key == "cpu":
            ratio = ""
        elif key == "rate":
            ratio = f"{ours / theirs:.1f}x"
        else:
            ratio = f"{theirs / ours:.1f}x"
        harness.row(work, template.format(ours), f"MLflow {template.format(theirs)}", ratio)
    large_run(folder / "large")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="measurements of each server (3)")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    mlflow_program = harness.peer_environment("mlflow", "mlflow==3.19.*") / "bin" / "mlflow"
    if not options.in_namespace:
        command = harness.offline([sys.executable, __file__, "--in-namespace", *sys.argv[1:]])
        sys.exit(subprocess.call(command))
    with harness.sandbox() as folder:
        compare(str(mlflow_program), folder, options.rounds)


if __name__ == "__main__":
    main()
