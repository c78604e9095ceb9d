"""Measure masking: missed secrets, false positives and speed.

    masking.py [--show] [HOME...]

Each HOME holds coding agents' sessions, as a home folder does. `--show` prints each value that is
masked there, so that it can be judged.

`masking_forms.jsonl` has model-written, model-labelled lines: forms with a blank for a secret, and
ordinary lines. It is a held-out set, so no rule may be tuned to it. To fix one of its misses,
move the line into the tests and write a new one here.
"""

import json
import os
import random
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import harness

sys.path.append(str(harness.ROOT / "tests"))

from fake_keys import Planter, generated_keys
from fake_passwords import PASSWORDS, QUOTED_PASSWORDS, TOKENS
from places import PLACES, found_in, written

from afterlog.config.settings import Privacy
from afterlog.storage.masking.masker import Masker

KEYS_PER_INPUT = 500
KEYS_FOR_COMMANDS = 100
SAMPLES_PER_STYLE = 5
WORDS_ONLY = ("letters only", "words with hyphens", "with spaces")
BLANKS = {"{PW}": PASSWORDS, "{QPW}": QUOTED_PASSWORDS, "{KEY}": TOKENS}
SECRET_PREFIXES = (
    *("key=", "secret=$", "sk-", "eyJ", "://", "password: ", "token: a.b", "auth='\\\\"),
    *("pa-", "glc_a1b2-", "Q~", "auth=(", "sshpass "),
)


def _cpu_seconds(job, argument):
    started = time.process_time()
    job(argument)
    return time.process_time() - started


def known_keys_by_input():
    harness.heading(f"Keys of the {len(generated_keys(0))} known kinds, by input path")
    for name, place in PLACES.items():
        with harness.sandbox() as folder:
            os.mkdir("work")
            os.chdir("work")
            planter = Planter(name)
            while len(planter.slots) < (KEYS_FOR_COMMANDS if "emit" in name else KEYS_PER_INPUT):
                place(planter)
            leaks = Counter(
                planter.slots[key][0] for key in found_in(written(folder), planter.slots)
            )
        where = ", ".join(f"`{slot}`" for slot in leaks)
        missed = f"{leaks.total()} of {len(planter.slots):,} missed" + (where and f", in {where}")
        harness.row(name, missed)


def held_out_forms(masker):
    """A secret counts as missed if any five characters of it in a row are left."""
    rows = map(json.loads, Path(__file__).with_name("masking_forms.jsonl").read_text().splitlines())
    rng, tried, correct = random.Random(0), Counter(), Counter()
    for row in rows:
        form = row["text"]
        if row["group"] == "ordinary":
            tried["Ordinary lines, unchanged"] += 1
            correct["Ordinary lines, unchanged"] += masker.text(form) == form
            continue
        blank = next(blank for blank in BLANKS if blank in form)
        for style, make in [*BLANKS[blank].items()] * SAMPLES_PER_STYLE:
            secret = make(rng)
            masked = masker.text(form.replace(blank, secret))
            pieces = (secret[start : start + 5] for start in range(len(secret) - 4))
            is_hidden = not any(piece in masked and piece not in form for piece in pieces)
            kind = "Passwords of words only" if style in WORDS_ONLY else "Other passwords"
            for name in ("All secrets", "Tokens" if blank == "{KEY}" else kind, row["group"]):
                tried[name] += 1
                correct[name] += is_hidden
    harness.heading("Forms that the rules were not tuned on")
    for name, count in sorted(tried.items()):
        harness.row(name, f"{correct[name] / count:.1%} of {count:,}")


def _texts(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def sessions(masker, home):
    texts = set()
    for file in Path(home).rglob("*.jsonl"):
        for line in file.read_bytes().splitlines():
            with suppress(ValueError):
                texts.update(_texts(json.loads(line)))
    started = time.process_time()
    changed = [text for text in texts if masker.hides(text)]
    size, seconds = sum(map(len, texts)) / 1e6, time.process_time() - started
    lines = {
        old.strip(): new.strip()
        for text in changed
        for old, new in zip(text.split("\n"), masker.text(text).split("\n"), strict=False)
        if old != new and "[masked: " in new
    }
    harness.row(home, f"{len(lines)} distinct lines in {size:.0f} MB, at {size / seconds:.0f} MB/s")
    if "--show" in sys.argv:
        for old, new in lines.items():
            start = max(0, new.index("[masked: ") - 60)
            print("   ", ascii(old[start : start + 140]))


def worst_case(masker):
    harness.heading("Text made only of what looks like the start of a secret")

    def seconds(size):
        return max(
            _cpu_seconds(masker.text, piece * (size // len(piece))) for piece in SECRET_PREFIXES
        )

    small, large = seconds(100_000), seconds(1_000_000)
    harness.row("1 MB", f"{large:.2f} s", f"100 kB: {small:.2f} s", f"{large / small:.1f}x")


if __name__ == "__main__":
    with harness.sandbox():
        masker = Masker(Privacy())
    held_out_forms(masker)
    if homes := [word for word in sys.argv[1:] if word != "--show"]:
        harness.heading("Masks in real sessions")
        for home in homes:
            sessions(masker, home)
    worst_case(masker)
    known_keys_by_input()
