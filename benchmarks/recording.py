"""Time recording spans and events with six small fields to a local file, with masking on."""

import os
import subprocess
import sys
from functools import partial

import eliot
import harness

import afterlog

COUNT = 5_000
FIELDS = {"path": "src/cli.py", "line": 12, "ratio": 0.5, "dry": False, "mode": "edit", "by": "ada"}
PEAK_MEMORY_SCRIPT = """
import afterlog, resource, sys
with afterlog.span("run"):
    for n in range(int(sys.argv[1])):
        with afterlog.span("step", n=n, text=f"{n} " * (500 if n % 10 == 0 else 1)):
            pass
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def edit(path, line):
    return line


def afterlog_spans(fields=FIELDS):
    with afterlog.span("run"):
        for _ in range(COUNT):
            with afterlog.span("edit", kind="tool", **fields):
                pass


def eliot_spans(fields=FIELDS):
    with eliot.start_action(action_type="run"):
        for _ in range(COUNT):
            with eliot.start_action(action_type="edit", **fields):
                pass


def afterlog_roots():
    for _ in range(COUNT):
        with afterlog.span("edit", kind="tool", **FIELDS):
            pass


def eliot_roots():
    for _ in range(COUNT):
        with eliot.start_action(action_type="edit", **FIELDS):
            pass


def call_repeatedly(outer, function):
    with outer():
        for _ in range(COUNT):
            function("src/cli.py", 12)


def afterlog_off():
    os.environ["AFTERLOG"] = "0"
    afterlog_spans()
    del os.environ["AFTERLOG"]


def afterlog_events():
    with afterlog.span("run"):
        for _ in range(COUNT):
            afterlog.event("edit", **FIELDS)


def structlog_events(folder):
    import orjson
    import structlog

    processors = structlog.processors
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            processors.add_log_level,
            processors.TimeStamper(fmt="iso", utc=True),
            processors.JSONRenderer(serializer=orjson.dumps),
        ],
        logger_factory=structlog.BytesLoggerFactory(open(folder / "structlog.log", "ab")),  # noqa: SIM115
        cache_logger_on_first_use=True,
    )
    log = structlog.get_logger().bind(run="0" * 32)

    def job():
        for _ in range(COUNT):
            log.info("edit", **FIELDS)

    return job


def opentelemetry_spans(folder):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    file = open(folder / "otel.log", "a")  # noqa: SIM115
    exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(None) + "\n")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=COUNT * 2))
    tracer = provider.get_tracer("benchmark")

    def job():
        with tracer.start_as_current_span("run"):
            for _ in range(COUNT):
                with tracer.start_as_current_span("edit", attributes=FIELDS):
                    pass
        provider.force_flush()

    return job


def peak_megabytes(spans):
    return (
        int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, str(spans)])) / 1024
    )


def main():
    with harness.sandbox() as folder:
        eliot.to_file(open(folder / "eliot.log", "ab"))  # noqa: SIM115
        run, action = partial(afterlog.span, "run"), partial(eliot.start_action, action_type="run")
        jobs = {
            "span": afterlog_spans,
            "eliot": eliot_spans,
            "off": afterlog_off,
            "root": afterlog_roots,
            "eliot root": eliot_roots,
            "nested": partial(afterlog_spans, {"input": FIELDS}),
            "eliot nested": partial(eliot_spans, {"input": FIELDS}),
            "traced": partial(call_repeatedly, run, afterlog.traced(edit)),
            "eliot traced": partial(call_repeatedly, action, eliot.log_call(edit)),
            "event": afterlog_events,
            "structlog": structlog_events(folder),
            "OpenTelemetry SDK": opentelemetry_spans(folder),
        }
        peaks = [peak_megabytes(spans) for spans in (500_000, 1_000_000)]
        micros = {
            name: seconds / COUNT * 1e6 for name, seconds in harness.medians(jobs, 31).items()
        }
    harness.heading("Recording")
    for work, ours, peer in (
        ("A span that starts a run", "root", "eliot root"),
        ("A span inside a run", "span", "eliot"),
        ("A span inside a run", "span", "OpenTelemetry SDK"),
        ("The same, with its fields nested in one value", "nested", "eliot nested"),
        ("A decorated function, with its arguments and result", "traced", "eliot traced"),
        ("An event", "event", "structlog"),
    ):
        baseline = f"{'eliot' if 'eliot' in peer else peer} {micros[peer]:.1f} µs"
        ratio = f"{micros[peer] / micros[ours]:.2f}x"
        harness.row(work, f"{micros[ours]:.1f} µs", baseline, ratio)
    harness.row("A span when off", f"{micros['off']:.2f} µs")
    half, whole = (f"{peak:.0f} MB" for peak in peaks)
    harness.row("Peak memory, a million spans", whole, f"half as many: {half}")


if __name__ == "__main__":
    main()
