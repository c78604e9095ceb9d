"""No cut, colour or redrawn line lets a secret into the stored end of a command's output."""

import base64
import random

import pytest

from afterlog.config.settings import Privacy
from afterlog.recording.command.output import Output
from afterlog.storage.masking.masker import masker_for

PASSWORD = "h7Tq9zLp" + "2wXk4Rv8"
BODY = base64.encodebytes(random.Random(0).randbytes(1200)).decode()
PRIVATE_KEY = "-----BEGIN " + f"PRIVATE KEY-----\n{BODY}-----END PRIVATE KEY-----\n"
FILLERS = {
    "lines": "an ordinary line\n",
    "a progress bar": "rendering 10%\r",
    "colours": "\x1b[0m",
    "more keys": PRIVATE_KEY,
}


def tail(text):
    output, data = Output(), text.encode()
    for start in range(0, len(data), 1000):
        output.add(data[start : start + 1000])
    return output.tail(masker_for(Privacy()).text)


@pytest.mark.parametrize("filler", FILLERS)
@pytest.mark.parametrize("cut_kib", [16, 96, 128])
@pytest.mark.parametrize("inside", [100, 900, 1500])
def test_a_private_key_across_each_cut(filler, cut_kib, inside):
    size = cut_kib * 1024 - inside
    after = (FILLERS[filler] * (size // len(FILLERS[filler]))).ljust(size - 14, "\n")
    kept = tail("earlier\n" * 20_000 + PRIVATE_KEY + after + "\nError: failed")
    assert kept.endswith("\nError: failed")
    assert not any(line[-12:] in kept for line in BODY.split())


@pytest.mark.parametrize(
    "text",
    [
        f"DB_PASSWORD={PASSWORD}\r\n",
        f"\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K={PASSWORD[:9]}\x1b(B\x1b[m{PASSWORD[9:]}",
        f"DB_\x1b[?25lPASSWORD={PASSWORD}",
        "x" * 990 + f" DB_PASSWORD={PASSWORD}",
        f"saved\x1b[1Bghp_{PASSWORD}{'a1B2' * 5}",
        PRIVATE_KEY.replace("KEY-----\n", "KEY-----\r", 1),
    ],
)
def test_a_secret_that_is_plain_only_before_or_only_after_the_screen_is_drawn(text):
    kept = tail(text)
    assert "[masked: " in kept
    assert not any(part in kept for part in (PASSWORD[:8], PASSWORD[9:], *BODY.split()))
