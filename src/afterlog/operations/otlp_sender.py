"""Sending a store's runs to an OTLP receiver, which cannot change a span once it has it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import msgspec

from afterlog.config.addresses import Address
from afterlog.model.ids import hash_text, short_id
from afterlog.model.pushing import Pushed
from afterlog.model.rows import Run
from afterlog.model.times import SECOND, now
from afterlog.operations.context import StoreContext
from afterlog.operations.export import otlp_requests
from afterlog.operations.filters import to_run_filter
from afterlog.operations.otlp_http import Endpoint, RejectedError
from afterlog.operations.run_lookup import load_runs
from afterlog.storage import state
from afterlog.storage.lock import locked

_BATCH_BYTES = 512 * 1024
_QUIET_US = 600 * SECOND
"""How long a run that nobody can be asked about must be silent before it is taken to be over."""


class SentRequest(msgspec.Struct, tag="sent", frozen=True):
    """A state entry: the receiver accepted one request of a run, as the run was at `stamp`.

    `to` is a hash of the receiver's address.
    """

    to: str
    run: str
    stamp: str
    request: int
    last: bool


_Request = tuple[bytes, SentRequest]


class OtlpSender:
    """A `Sender` that sends a run once it has ended, and again, with the same ids, if it grows."""

    def __init__(self, context: StoreContext, address: Address, following: bool) -> None:
        self._context, self._folder, self._following = context, context.path, following
        self._endpoint = Endpoint(address)
        self.location = self._endpoint.location
        # Headers often choose the project. Those that may be credentials are not even hashed.
        routing = sorted(
            pair for pair in self._endpoint.headers.items() if _is_routing_header(pair[0])
        )
        self._name = hash_text(self.location, ascii(routing))[:16]
        self._refused: set[SentRequest] = set()

    def send(self) -> Iterator[Pushed]:
        if not (runs := load_runs(self._context, to_run_filter(self._context, {}))):
            return
        with locked(self._folder, f"push-{self._name}"):
            answered: defaultdict[tuple[str, str], set[SentRequest]] = defaultdict(set)
            for entry in chain(state.read(self._folder, SentRequest), self._refused):
                if entry.to == self._name:
                    answered[entry.run, entry.stamp].add(entry)
            waiting, size = 0, 0
            batch: list[_Request] = []
            for run in reversed(runs):
                stamp = f"{run.spans} {run.open_spans} {run.end_us}"
                done = answered.get((run.id, stamp), set())
                if any(entry.last and entry.request == len(done) for entry in done):
                    continue
                if self._may_grow(run):
                    waiting += 1
                    continue
                for body, entry in self._requests(run, stamp):
                    if entry not in done:
                        batch.append((body, entry))
                        size += len(body)
                    if size >= _BATCH_BYTES:
                        yield from self._deliver(batch)
                        batch, size = [], 0
            yield from self._deliver(batch)
        yield Pushed(to=self.location, waiting=waiting)

    def close(self) -> None:
        """Do nothing: each request has a connection of its own."""

    def _may_grow(self, run: Run) -> bool:
        """Return whether to hold a run back. An agent's session ends, and reopens, each turn."""
        if run.status == "running":
            return True
        if now() - run.end_us > _QUIET_US:
            return False
        if run.status == "unfinished":
            return True
        if not self._following:
            return False
        root = self._context.index.spans(run.id)[0]
        return root.sent or root.origin is not None

    def _requests(self, run: Run, stamp: str) -> Iterator[_Request]:
        bodies = otlp_requests(self._context, run.id)
        body, number = next(bodies, None), 1
        while body is not None:
            next_body = next(bodies, None)
            yield body, SentRequest(self._name, run.id, stamp, number, last=next_body is None)
            body, number = next_body, number + 1

    def _deliver(self, requests: list[_Request]) -> Iterator[Pushed]:
        """Send some requests as one. Concatenated protobuf messages are a valid message."""
        if not requests:
            return
        body = b"".join(body for body, _ in requests)
        spans = _count_spans(body)
        try:
            rejected, message = self._endpoint.post(body)
        except RejectedError as error:
            if len(requests) > 1:  # one bad run must not cost the others
                for request in requests:
                    yield from self._deliver([request])
                return
            # It is not retried. But the cause may be a setting, so the next push offers it again.
            self._refused.add(entry := requests[0][1])
            yield Pushed(
                to=self.location, rejected=spans, messages=[f"Run {short_id(entry.run)}: {error}"]
            )
            return
        state.append(self._folder, [entry for _, entry in requests])
        yield Pushed(
            to=self.location,
            runs=sum(entry.last for _, entry in requests),
            spans=max(0, spans - rejected),
            rejected=rejected,
            messages=[message] if message else [],
        )


def _is_routing_header(header: str) -> bool:
    return any(word in header for word in ("experiment", "project", "dataset", "orgid", "tenant"))


def _count_spans(body: bytes) -> int:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    resources = ExportTraceServiceRequest.FromString(body).resource_spans
    return sum(len(scope.spans) for resource in resources for scope in resource.scope_spans)
