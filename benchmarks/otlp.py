"""Time OTLP decoding, import and export, in one process and by CPU time."""

import json
import time
from collections.abc import Callable

from google.protobuf.json_format import MessageToDict
from harness import heading, row, sandbox
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import afterlog
from afterlog.formats.otlp import read_request

SPANS, PER_REQUEST = 20_000, 500
WORDS = ("agent", "read", "a", "file", "and", "then", "ran", "all", "the", "tests", "again")


def request(first: int) -> TracesData:
    """Return a request with model and tool calls of one run, each with about 1 kB of text."""
    traces = TracesData()
    spans = traces.resource_spans.add().scope_spans.add().spans
    for number in range(first, first + PER_REQUEST):
        text = " ".join(f"{WORDS[(number + n) % len(WORDS)]}{n * number % 7}" for n in range(190))
        messages = [{"role": "user", "parts": [{"type": "text", "content": f"{number} {text}"}]}]
        call = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-5-mini",
            "gen_ai.usage.input_tokens": 1200,
            "gen_ai.usage.output_tokens": 80,
            "gen_ai.input.messages": json.dumps(messages),
        }
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "read",
            "gen_ai.tool.call.arguments": json.dumps({"path": f"src/{number}.py"}),
            "gen_ai.tool.call.result": f"{number} {text}",
        }
        started = 1_790_000_000 * 10**9 + number * 10**6
        span = spans.add(
            trace_id=b"\x01" * 16,
            span_id=(number + 1).to_bytes(8),
            parent_span_id=(1).to_bytes(8) if number else b"",
            name="call",
            start_time_unix_nano=started,
            end_time_unix_nano=started + 10**6,
        )
        for key, value in (call if number % 2 else tool).items():
            value_type = "int_value" if type(value) is int else "string_value"
            span.attributes.add(key=key, value={value_type: value})
    return traces


def rate(job: Callable[[], object]) -> str:
    """Run a job and return the spans it handled per CPU second."""
    started = time.process_time()
    job()
    return f"{SPANS / (time.process_time() - started):,.0f} spans/s"


def main() -> None:
    requests = [request(first) for first in range(0, SPANS, PER_REQUEST)]
    binary = [traces.SerializeToString() for traces in requests]
    text = [json.dumps(MessageToDict(traces)).encode() for traces in requests]
    heading(f"OTLP: {SPANS:,} spans with 1 kB of text each, by CPU time")
    row(
        "Protobuf requests into records",
        rate(lambda: [read_request(body, "protobuf") for body in binary]),
    )
    row("JSON requests into records", rate(lambda: [read_request(body, "json") for body in text]))
    with sandbox() as folder, afterlog.Store() as store:
        path = folder / "traces.binpb"
        path.write_bytes(b"".join(len(body).to_bytes(4) + body for body in binary))
        row("Import, until queryable", rate(lambda: (store.import_files(path), store.run())))
        assert store.run().spans == SPANS
        row("Export as OTLP JSON", rate(lambda: list(store.export(format="otlp"))))
        row("Export as OTLP protobuf", rate(lambda: list(store.otlp_requests())))
        row("Export as NDJSON", rate(lambda: list(store.export(format="ndjson"))))


if __name__ == "__main__":
    main()
