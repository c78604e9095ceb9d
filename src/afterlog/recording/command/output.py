"""What is kept of a command's output: its tail, the reason for a failure, the images it named."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from afterlog.model.error_lines import error_line
from afterlog.model.lists import common_prefix_length
from afterlog.storage.keywords import Keywords

TAIL = 16 * 1024
MAX_IMAGES = 100

_LONGEST_SECRET = 32 * 1024
_WINDOW = 4 * _LONGEST_SECRET
_LONGEST_PATH = 512
_MAX_MENTIONS = 1000
_ENDINGS = (b".png", b".jpg", b".jpeg", b".gif", b".webp", b".svg", b".avif", b".bmp")
_find_endings = Keywords(_ENDINGS, any_case=_ENDINGS).find

_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_COLOUR = r"\x1b(?:\[[0-?]*[mK]|\(B)"
_MOVE_ALONG_LINE = r"\x1b\[[\d;]*[CGH]"
_CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


class Output:
    """One stream, in flat memory. It holds more than the tail, to see a secret across the cut."""

    def __init__(self) -> None:
        self.size = 0
        self.mid_line = False
        self._chunks: deque[bytes] = deque()
        self._bytes_kept = 0
        self._recent = b""
        self._mentions: dict[bytes, None] = {}

    def add(self, chunk: bytes) -> None:
        if not chunk:
            return
        self.size += len(chunk)
        self.mid_line = not chunk.endswith(b"\n")
        self._chunks.append(chunk)
        self._bytes_kept += len(chunk)
        while self._bytes_kept - len(self._chunks[0]) >= _WINDOW:
            self._bytes_kept -= len(self._chunks.popleft())
        if len(self._mentions) < _MAX_MENTIONS:
            self._note_images(chunk)

    def tail(self, mask: Callable[[str], str]) -> str:
        """The end, as a terminal would show it.

        It is masked before redrawn text is dropped, which may hold a secret's name, and again
        after. Colours go first, or only the part of a key before a colour code would be masked.
        """
        raw = b"".join(self._chunks)[-_WINDOW:]
        text = mask(_without_colours(raw))
        if self.size > _WINDOW:
            # The window may begin inside a secret that no rule can then see, so its start is
            # dropped. If that cut goes through another secret, the two texts differ up to its end.
            text = _common_end(text, mask(_without_colours(raw[_LONGEST_SECRET:])))
        text = mask(_as_displayed(text))
        start = max(len(text) - TAIL, 0)
        if start and (newline := text.find("\n", start - 1, start + TAIL // 8)) >= 0:
            start = newline + 1
        return text[start:]

    def images(self) -> Iterable[str]:
        """Yield the image files that the output named and that exist. A name may hold spaces."""
        for mention in self._mentions:
            line = _as_displayed(os.fsdecode(mention))
            starts = (0, *(match.end() for match in re.finditer(r"file://|[\s\"'`=:,(<\[]", line)))
            if path := next(filter(os.path.isfile, (line[at:] for at in starts)), None):
                yield path

    def _note_images(self, chunk: bytes) -> None:
        data = self._recent + chunk
        for end, _ in sorted(_find_endings(data))[:_MAX_MENTIONS]:
            if end > len(self._recent):
                self._mentions[data[max(0, end - _LONGEST_PATH) : end].rpartition(b"\n")[2]] = None
        self._recent = data[-_LONGEST_PATH:]


def failure_reason(tails: Sequence[str]) -> str | None:
    """Return why a command failed: the last error line of its output. Stderr is last in `tails`.

    Some tools report on standard output, so a line there counts if it plainly names an error.
    """
    lines = (error_line(tail, or_last=not n) for n, tail in enumerate(reversed(tails)))
    return next(filter(None, lines), None)


def _without_colours(raw: bytes) -> str:
    return re.sub(_COLOUR, "", raw.decode(errors="replace"))


def _common_end(first: str, second: str) -> str:
    length = common_prefix_length(reversed(first), reversed(second))
    return first[len(first) - length :]


def _as_displayed(text: str) -> str:
    """Return text without colours, and with only the last state of each redrawn line."""
    spaced = re.sub(_MOVE_ALONG_LINE, " ", text)
    lines = re.sub(f"{_ESCAPE}|{_CONTROLS}", "", spaced).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
