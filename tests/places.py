"""Every way in which text can enter a store, and a search of all that afterlog then wrote.

A place takes a function that gives a fresh text for a named slot, and puts one in each slot it has.
The current folder must be inside the sandbox that holds the home and the store.
"""

import base64
import dataclasses
import io
import json
import logging
import os
import re
import subprocess
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path

import sources
from support import AFTERLOG

import afterlog
from afterlog.formats.otlp import json_wire, limits, write_request
from afterlog.importing.hooks.receive import receive
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.times import now

_STRING = re.compile(rb'(?:"([^"\\]*)": ?)?("(?:[^"\\]|\\.)*")|(\w+)=([\w.:/-]+)')


def planted(sample, fresh):
    """Copies of a sample, each with a fresh text at the end of another of its strings."""
    for match in _STRING.finditer(sample):
        key, old, end = match[1] or match[3] or b"", match[2] or b'"%s"' % match[4], match.end()
        text = json.dumps(f" {fresh(key.decode())}").encode()
        yield sample[: end - len(match[2] or match[4])] + old[:-1] + text[1:] + sample[end:]


def python_values(fresh):
    @dataclasses.dataclass
    class Config:
        endpoint: str

    class Client:
        def __repr__(self):
            return f"Client({fresh('repr')})"

    class Text(str):
        pass

    recorder = afterlog.Recorder()
    with recorder.span("step", small=fresh("field"), config=Config(fresh("dataclass"))) as span:
        span.set(client=Client(), path=Path(fresh("path")), sub=Text(fresh("subclass")))
        span.set(nested=[{"a": ({fresh("set")},)}, {fresh("nested key"): 1}])
        span.set(raw=fresh("bytes").encode(), cause=OSError(fresh("exception")))
        span.set(history=[{"content": fresh("history") + " z" * 400} for _ in range(4)])
        span.set(**{f"f{n}": "z" * 900 for n in range(30)}, last=fresh("overflow") + " z" * 480)
        recorder.span("quick", small=fresh("field")).end()
        span.event("log", message=fresh("event"), summary=fresh("summary"))
        recorder.traced(lambda given: fresh("result"))(fresh("argument"))


def python_names(fresh):
    recorder = afterlog.Recorder(scope=fresh("scope"))
    with recorder.span(fresh("name"), model=fresh("model"), source=fresh("source")) as span:
        recorder.span(fresh("name"), kind=fresh("kind")).end()
        span.event(fresh("type"), **{fresh("field name"): 1})
        span.findings([fresh("rule"), {"rule": "r", "message": fresh("message")}])


def python_errors_and_artifacts(fresh):
    recorder = afterlog.Recorder()
    with suppress(OSError), recorder.span("step") as span:
        span.artifact(fresh("artifact name"), fresh("text"))
        span.artifact("bytes", b"\xff\0" + fresh("bytes").encode())
        span.artifact("json", {"k": [fresh("json")]})
        with recorder.span("inner") as inner:
            inner.fail(fresh("failure"))
        raise OSError(fresh("error")) from ValueError(fresh("cause"))


def log_records(fresh):
    recorder = afterlog.Recorder()
    done = recorder.instrument("logging")
    with recorder.span("step"), redirect_stderr(io.StringIO()):
        logging.getLogger("shop").error("got %s", fresh("log"), exc_info=OSError(fresh("error")))
    done.undo()


def commands(fresh):
    notes = b"".join(planted(sources.NOTES, fresh))
    given = {"out": fresh("output"), "err": fresh("errors"), "frame.png": fresh("artifact")}
    for name, data in {**{k: v.encode() for k, v in given.items()}, "notes": notes}.items():
        Path(name).write_bytes(data)
    script = 'cat out; cat err >&2; cat notes >> "$AFTERLOG_NOTES"; exit 3'
    variables = {f"AFTERLOG_{name.upper()}": fresh(name) for name in ("agent", "stage", "run")}
    run = partial(subprocess.run, capture_output=True, env=os.environ | variables)
    run([AFTERLOG, "run", "--", "sh", "-c", script, fresh("argv")])
    run([AFTERLOG, "run", "--", f"./{fresh('name')}"])
    run([AFTERLOG, "emit", "log", f"message={fresh('emit')}"], check=True)


def imports(module, fresh):
    (folder := Path(module)).mkdir(exist_ok=True)
    copies = (copy for sample in sources.files()[module] for copy in planted(sample, fresh))
    batch = os.urandom(4).hex()
    for number, copy in enumerate(copies):
        (folder / f"{batch}-{number}.jsonl").write_bytes(copy)
    with afterlog.Store() as store:
        store.import_files(folder)


def hooks(fresh):
    for sample in sources.hook_payloads():
        for payload in planted(sample, fresh):
            receive(payload.replace(b'"s1', b'"' + os.urandom(4).hex().encode()), None, now())


def otlp_bodies(fresh):
    with afterlog.Store() as store:
        for body in planted(sources.otlp_json(), fresh):
            with suppress(UsageError):
                store.receive_otlp(body, "json")
        binary = b'{"bytesValue": "%s"}' % base64.b64encode(fresh("bytesValue").encode())
        body = sources.otlp_json().replace(b'{"stringValue": "http://shop/a"}', binary)
        store.receive_otlp(body, "json")
        (group,) = json_wire.decode(json.loads(sources.otlp_json()), limits.for_request())
        for span in group.spans:
            span.name, span.message = fresh("name"), fresh("message")
            span.attributes |= {"a": fresh("stringValue"), "b": [fresh("stringValue")]}
        store.receive_otlp(write_request(group, group.spans, "protobuf"), "protobuf")


def posted_events(fresh):
    with afterlog.Store() as store:
        store.receive(b'{"type": "log"}', scope=fresh("scope"))
        for body in (body for sample in sources.SENT for body in planted(sample, fresh)):
            with suppress(UsageError):
                store.receive(body)


def annotations(fresh):
    afterlog.Recorder().span("step").end()
    with afterlog.Store() as store:
        store.annotate(None, fresh("note"), by=fresh("by"))
        store.decide(None, fresh("decision"), fresh("reason"))
        store.score(None, "quality", 1, fresh("comment"), by=fresh("by"))


PLACES = {
    "Python values": python_values,
    "Python names and findings": python_names,
    "Python errors and artifacts": python_errors_and_artifacts,
    "logging": log_records,
    "run and emit": commands,
    **{f"import of {module}": partial(imports, module) for module in sources.files()},
    "hooks": hooks,
    "OTLP bodies": otlp_bodies,
    "posted events": posted_events,
    "annotations": annotations,
}


def written(sandbox):
    """The names and bytes of all that is in the sandbox but the current folder, and the exports."""
    parts = []
    with afterlog.Store() as store:
        store.search("anything")
        for run in store.runs(limit=20):
            with suppress(AfterlogError):  # a run whose id has had text planted in it
                parts += [*store.export(run.id), *store.export(run.id, format="otlp")]
    for path in Path(sandbox).rglob("*"):
        if not path.is_relative_to(Path.cwd()):
            parts.append(os.fsencode(os.readlink(path) if path.is_symlink() else path))
            parts.append(path.read_bytes() if os.path.isfile(path) else b"")
    whole = b"\n".join(parts)
    encoded = re.findall(rb'"((?:[A-Za-z0-9+/]{4}){5,}+(?:[A-Za-z0-9+/=]{4})?)"', whole)
    return b"\n".join([whole, *map(base64.b64decode, encoded)])


def found_in(data, secrets):
    """The secrets of which any 12 characters in a row are in the data."""
    pieces = {
        body[at : at + 12].encode(): secret
        for secret in secrets
        for body in [secret.partition("\n-----")[0]]
        for at in range(len(body) - 11)
    }
    words = set(re.findall(rb"[\w+/.-]{12,}", data))
    present = (word[at : at + 12] for word in words for at in range(len(word) - 11))
    return {pieces[piece] for piece in pieces.keys() & present}
