"""The processes of the kill campaign: `python campaign.py SEED KILLS`, in an empty folder.

All are forks of one that has loaded afterlog, so a kill lands in work and not in start-up. Each
appends to `done/<name>` what has returned; one that raises leaves its traceback in `failed/`.
"""

import hashlib
import itertools
import os
import random
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from importing.transcripts import Claude, append, encode
from support import span, write

import afterlog
from afterlog.model.errors import NotFoundError
from afterlog.storage import clock, open_pair

WRITERS = 16
REMOVERS = ("deleter", "redactor")
YEAR = 365 * 86_400
STORE = Path(os.environ["AFTERLOG_DIR"]) if __name__ == "__main__" else None


def value_of(tag):
    """Most are small, and the rest take each form of content. Any process can work it out."""
    rng = random.Random(tag)
    return rng.choice(
        [
            *[tag] * 6,
            f"{tag} é\n" * rng.choice([100, 100, 5000]),
            "shared by all " * 200,
            tag.encode() * 50,
            [
                {"turn": n, "by": tag.split(".")[0], "text": "z" * 900}
                for n in range(rng.randrange(9))
            ],
        ]
    )


def writer(name, rng, done):
    os.environ["AFTERLOG_LAYOUT"] = rng.choice(["month", "month", "month", "run"])
    recorder = afterlog.Recorder(scope=rng.choice(["one", "two"]))
    with recorder.span(name):
        for number in itertools.count():
            tag = f"{name}.{number}"
            with recorder.span(tag, value=value_of(tag)) as step:
                done(f"span.start {tag}")
                step.event("tick", tag=tag, value=value_of(tag + "!"))
                done(f"tick {tag}")
                step.set(tag=tag)
                done(f"span.update {tag}")
            done(f"span.end {tag}")
            assert not recorder.dropped
            if rng.random() < 0.01:
                wall = clock.time_ns
                clock.time_ns = lambda wall=wall: wall() - 3600 * 10**9
            if number % 20 == 19:
                time.sleep(rng.random() * 2)


def reader(name, rng, done):
    with afterlog.Store() as store:
        while True:
            with suppress(NotFoundError):  # pruned since the listing
                for run in store.runs(limit=2):
                    store.trace(run.id, content=True)
            if rng.random() < 0.2:
                store.search("shared", limit=1)
            done("read")
            time.sleep(0.05)


def importer(name, rng, done):
    """A transcript grows in pieces that end at any byte, and is imported after each."""
    with afterlog.Store() as store:
        for number in itertools.count():
            session = Claude(f"{name}-{number}")
            for turn in range(5):
                session.user(turn, "Go on " * 300).reply(
                    turn + 0.5, f"{name}.{number}.{turn}", "Ok"
                )
            rest = b"".join(encode(session.rows))
            while rest:
                cut = rng.randrange(1, 6000)
                append(f"transcripts/{name}-{number}.jsonl", rest[:cut])
                rest = rest[cut:]
                store.import_files("transcripts")
                time.sleep(0.05)
            done(f"imported {name}-{number}")


def pruner(name, rng, done):
    """Old runs go into the pairs that writers are using too, which makes those look prunable."""
    with afterlog.Store() as store:
        while True:
            old = span(1, "old", -20 * YEAR, -20 * YEAR + 1, run=rng.getrandbits(100))
            write(STORE, old, scope=rng.choice(["one", "two", "three"]))
            for file in store.prune("10y").files:
                done(f"pruned {file}")
            time.sleep(0.3)


def leak(tag, rng):
    """Record a run that holds a secret, in the pairs that the writers are using."""
    secret, scope = secret_of(tag), rng.choice(["one", "two"])
    chat = [*["z" * 900] * 3, secret]
    with afterlog.Recorder(scope=scope).span(f"leak {tag}", text=f"{secret} " * 200) as root:
        root.event("said", note=secret, input=chat)
    return root.run


def secret_of(tag):
    return hashlib.sha256(tag.encode()).hexdigest()[:20]


def deleter(name, rng, done):
    with afterlog.Store() as store:
        for number in itertools.count():
            store.delete(leak(tag := f"{name}.{number}", rng))
            done(f"deleted {tag}")
            time.sleep(0.2)


def redactor(name, rng, done):
    with afterlog.Store() as store:
        for number in itertools.count():
            leak(tag := f"{name}.{number}", rng)
            store.redact([secret_of(tag)])
            done(f"redacted {tag}")
            time.sleep(1)


def spawn(role, name, seed):
    if pid := os.fork():
        return pid
    try:
        file = os.open(f"done/{name}", os.O_WRONLY | os.O_CREAT)
        role(name, random.Random(seed), lambda line: os.write(file, f"{line}\n".encode()))
    except BaseException:
        Path(f"failed/{name}").write_text(traceback.format_exc())
    finally:
        os._exit(1)


def main(seed, kills):
    """Only the kills of writers count. The others are killed too, but get longer to work."""
    rng, numbers, alive = random.Random(seed), itertools.count(), {}
    open_pair.MAX_FILE_BYTES = 200_000
    for folder in ("done", "failed", "transcripts"):
        os.mkdir(folder)
    Claude("first").user(0, "Hello").save("transcripts/first.jsonl")
    with afterlog.Store() as store:
        store.import_files("transcripts")
        store.search("hello")
    afterlog.Recorder()

    def start(role):
        name = f"{role.__name__}{next(numbers)}"
        alive[spawn(role, name, rng.random())] = role

    def kill(pid):
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        return alive.pop(pid)

    try:
        for role in [*[writer] * WRITERS, reader, reader, importer, pruner, deleter, redactor]:
            start(role)
        for _ in range(kills):
            time.sleep(rng.random() * 0.05)
            writers = [pid for pid, role in alive.items() if role is writer]
            # The newest is the likeliest to be in the middle of a write.
            start(kill(rng.choice(writers[-2:] if rng.random() < 0.5 else writers)))
            if rng.random() < 0.05:
                start(kill(rng.choice([pid for pid in alive if alive[pid] is not writer])))
        # However slow the machine is, some of each must finish beside live writers.
        while not all(any(map(os.path.getsize, Path("done").glob(f"{r}*"))) for r in REMOVERS):
            if os.listdir("failed"):
                break
            time.sleep(0.1)
    finally:
        for pid in list(alive):
            kill(pid)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
