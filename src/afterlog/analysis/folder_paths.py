"""Finding a folder's path in a text, however it is escaped."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

_START = r"(?:(?<![\w.~])|(?<=\\[nrt])|(?<=\s-[A-Za-z]))"  # also `\n/app` and `-I/app`
_END = r"(?![\w-]|\.\w)"


def spellings(path: str) -> Iterator[str]:
    """Yield the ways in which a text may spell a path: as many for any path, the plainest last."""
    # Claude Code and Gemini CLI name folders of their own after a project.
    dashed = re.sub(r"[^A-Za-z0-9]", "-", path)
    yield from (f"projects/{dashed}", f"claude-{os.getuid()}/{dashed}")
    yield ".gemini/tmp/" + re.sub(r"[^a-z0-9]+", "-", Path(path).name.lower())
    yield quote(path, errors="backslashreplace")
    for text in (path.replace(" ", "\\ "), path):
        for is_ascii in (True, False):
            yield (in_json := json.dumps(text, ensure_ascii=is_ascii)[1:-1]).replace("/", "\\/")
            yield in_json
        yield text


def path_pattern(paths: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for any of these paths, where it is whole or begins a longer one."""
    longest_first = sorted(set(paths), key=len, reverse=True)
    starts = re.escape("".join({path[0] for path in longest_first}))  # which makes a search quick
    return re.compile(f"(?=[{starts}]){_START}(?:{'|'.join(map(re.escape, longest_first))}){_END}")
