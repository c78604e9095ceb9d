"""One run's view as a single HTML file: the viewer's own modules, and every answer they need."""

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import msgspec

from afterlog.model.trace import Trace
from afterlog.operations.export import copy_without_content
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.reading.why import WhyRequest, why
from afterlog.operations.store import Store
from afterlog.web.attempts import saved_attempts
from afterlog.web.context import build_context_tab
from afterlog.web.conversation import cached_conversation
from afterlog.web.detail_pane import span_panes
from afterlog.web.figures import with_figures
from afterlog.web.waterfall import build_waterfall

_STATIC = files("afterlog.web") / "static"
_REPORT_ROWS = 50
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>afterlog</title>
<link rel="icon" href="{icon}">
<style nonce="{nonce}">{css}</style>
<script type="importmap" nonce="{nonce}">{imports}</script>
<script type="module" nonce="{nonce}">import "afterlog/main.js";</script>
<script type="application/json" id="saved">{saved}</script>
<body><noscript>This run needs JavaScript to be shown.</noscript></body>
</html>
"""


def standalone(store: Store, run: str | None = None, *, content: bool = True) -> bytes:
    """Return a run's HTML file. Its security policy lets it load nothing and send nothing."""
    run_id = store.run(run).id
    if not content:
        with store.call(copy_without_content, run_id) as folder, Store(folder) as copy:
            return standalone(copy, run_id)
    trace = store.call(cached_trace, run_id)
    table = _ValueTable()
    answers = {url: table.add(with_figures(answer)) for url, answer in _api_responses(store, trace)}
    table.entries += [answers, trace.run.id]
    table.entries.append({"answers": len(table.entries) - 2, "run": len(table.entries) - 1})
    saved = _script_json(table.entries)
    # No recorded text can hold the hash of all recorded text.
    nonce = hashlib.sha256(saved.encode()).hexdigest()
    allowed = f"script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:"
    sheets = re.findall(r'href="static/(\S+\.css)"', _read("index.html"))
    return _PAGE.format(
        policy=f"default-src 'none'; {allowed}; base-uri 'none'; form-action 'none'",
        nonce=nonce,
        icon=_data_url("image/svg+xml", _read("icon.svg")),
        css="\n".join(map(_read, sheets)),
        imports=_script_json({"imports": dict(_modules())}),
        saved=saved,
    ).encode()


class _ValueTable:
    """Each distinct value once, so that a growing history or a repeated image is not copied.

    A list or an object names its items by their positions. `static/embedded.js` reads it back.
    """

    def __init__(self) -> None:
        self.entries: list[Any] = []
        self._positions: dict[tuple[Any, ...], int] = {}

    def add(self, value: Any) -> int:
        """Store a value, unless an equal one is there, and return its position."""
        key: tuple[Any, ...]
        if isinstance(value, msgspec.Struct):
            value = msgspec.to_builtins(value)
        if isinstance(value, dict):
            value = {name: self.add(item) for name, item in value.items()}
            key = (dict, *value.items())
        elif isinstance(value, list | tuple):
            value = [self.add(item) for item in value]
            key = (list, *value)
        else:
            key = (type(value), value)
        position = self._positions.setdefault(key, len(self.entries))
        if position == len(self.entries):
            self.entries.append(value)
        return position


def _api_responses(store: Store, trace: Trace) -> Iterator[tuple[str, Any]]:
    """Yield each response that the viewer may need, with the path that `static/api.js` asks for."""
    run = trace.run.id
    rows = build_waterfall(trace, store.catalog)
    del rows.run["host"]  # the page never shows it, so its sender could not know it was there
    yield f"traces/{run}/waterfall", rows
    yield f"traces/{run}/why", store.call(why, WhyRequest(run=run))
    yield f"traces/{run}/report", store.report(run, limit=_REPORT_ROWS).as_json()
    yield f"traces/{run}/windows", build_context_tab(store, trace)
    conversation = store.call(cached_conversation, run)
    yield f"traces/{run}/conversation", conversation.outline()
    for page, agent in conversation.page_numbers():
        query = urlencode({"page": page, "agent": agent} if agent else {"page": page})
        yield f"traces/{run}/conversation/messages?{query}", conversation.page(page, agent)
    for pane in span_panes(store, trace, trace.spans):
        yield f"traces/{run}/waterfall/{pane['id']}", pane
    yield from saved_attempts(store, trace)


def _modules() -> Iterator[tuple[str, str]]:
    """Yield the import map's entries. At a `data:` URL, a module must import others by name."""
    for name in sorted(file.name for file in _STATIC.iterdir() if file.name.endswith(".js")):
        source = _read(name).replace(' from "./', ' from "afterlog/')
        yield f"afterlog/{name}", _data_url("text/javascript", source)


def _read(name: str) -> str:
    return _STATIC.joinpath(name).read_text(encoding="utf-8")


def _data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"


def _script_json(value: object) -> str:
    """JSON with no `<`, so that nothing in it can end the element that holds it."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")
