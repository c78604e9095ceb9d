"""The things that enter a context window, and estimates of their sizes."""

import re
from collections.abc import Callable
from typing import Any, Literal, get_args

from msgspec import Struct

from afterlog.analysis.captions import caption, first_words
from afterlog.analysis.media import decode_image
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import Span
from afterlog.model.values import NOT_STORED, REF, is_ref, one_line

Resolve = Callable[[Any], Any]
"""Returns a stored value with its content in place of each reference."""

Kind = Literal["start", "prompt", "reply", "result", "summary", "unexplained"]
KINDS: tuple[Kind, ...] = get_args(Kind)

BYTES_PER_TOKEN = 3.5
"""About right for code and tools' output. Prose has more, and numbered lines have fewer."""

_PICTURE_BYTES = round(1500 * BYTES_PER_TOKEN)
"""A picture counts as about 1,500 tokens, however large its file is."""
_PICTURE_PREVIEWS = ("data:image/", "iVBORw0K", "/9j/")
_FILE_KEYS = {"file_path", "filePath", "absolute_path", "notebook_path"}
_SEARCH_KEYS = {"pattern", "query", "command"}
_PRINTS_A_FILE = re.compile(
    r"""(?:cat|nl -ba|sed -n \S+|head -n? ?\d+) ['"]?([\w./~@+-]+)['"]?(?: \| sed -n \S+)?"""
)


class Item(JsonStruct):
    """Something that entered a context window, and what it cost over all the calls that held it.

    Attributes:
        span: The step that it came from. None if the item is the total of many.
        name: What to call it: a file, a command, or its first words.
        tokens: Its size when it entered.
        calls: How many model calls were sent it.
        cost_usd: What those calls paid for it. A reply's includes the cost of writing it.
        estimated: Whether its tokens are a share of a measured growth, and not measured alone.
        tool: The tool that gave a result, or that a `start` item defines.
        file: The file that a result is about.
        writing_usd: The part of `cost_usd` that paid for writing a reply.
        miss_usd: The part of `cost_usd` that cache misses added.
    """

    span: str | None
    kind: Kind
    name: str
    tokens: int = 0
    calls: int = 0
    cost_usd: float = 0.0
    estimated: bool = False
    tool: str | None = None
    file: str | None = None
    writing_usd: float = 0.0
    miss_usd: float = 0.0


class Arrival(Struct, gc=False):
    """An item that a call was the first to be sent, with its bytes, or None if not recorded."""

    item: Item
    size: int | None


class Call(Struct):
    """A model call, and how its prompt follows from the one before it in the same conversation.

    Attributes:
        conversation: The id of the agent span that it belongs to.
        previous: None for the first call of a conversation.
        arrivals: What is new, apart from the previous call's reply. In a first call, everything.
        compaction: The summary, if the conversation was compacted since the previous call.
        changed: The part of the previous prompt that is different now, if that is known.
        reply_size: The bytes of its own reply, with the arguments of the tools that it asked for.
    """

    span: Span
    conversation: str
    previous: "Call | None" = None
    arrivals: list[Arrival] = []
    compaction: Arrival | None = None
    changed: str | None = None
    reply_size: int = 0

    @property
    def tokens(self) -> int:
        """The size of its whole prompt."""
        usage = self.span.usage
        return usage.total - (usage.output or 0) if usage else 0


def result_item(tool: Span, root: Span) -> Item:
    """Return the item for a tool's result. `root` is the root span of its run."""
    asked, given = caption(tool, root), tool.data.get("input")
    keys = (given if type(given) is dict else tool.data).keys()
    file = None
    if keys & _FILE_KEYS or ("path" in keys and not keys & _SEARCH_KEYS):
        file = asked or None
    elif printed := _PRINTS_A_FILE.fullmatch(asked):
        file = printed[1]
    return Item(tool.id, "result", item_name(asked or tool.name), tool=tool.name, file=file)


def prompt_item(call: Span, content: Any) -> Item:
    """Return the item for a message that a call was the first to be sent."""
    return Item(call.id, "prompt", item_name(first_words(content)) or "with no text")


def item_name(text: str) -> str:
    return one_line(text, 120)


def size_of(value: Any, resolve: Resolve) -> int | None:
    """Return the bytes of text in a stored value, or None if what it stands for is unknown."""
    if value is None or value == NOT_STORED or loads_tools(value):
        return None
    return _size(value, resolve)


def loads_tools(result: Any) -> bool:
    """Return whether a tool's result names more tools, whose definitions the provider then adds."""
    blocks = result if type(result) is list else ()
    return any(type(block) is dict and block.get("type") == "tool_reference" for block in blocks)


def _size(value: Any, resolve: Resolve) -> int:
    if type(value) is str:
        is_picture = value.startswith(_PICTURE_PREVIEWS) and decode_image(value) is not None
        return _PICTURE_BYTES if is_picture else len(value.encode(errors="replace"))
    if is_ref(value):
        if value[REF] == "json" and not is_ref(content := resolve(value)):
            return _size(content, resolve)
        is_picture = str(value.get("preview")).startswith(_PICTURE_PREVIEWS)
        size = value.get("size")
        return _PICTURE_BYTES if is_picture or value[REF] == "bytes" else _count(size)
    if type(value) is dict:
        return sum(len(key) + _size(item, resolve) for key, item in value.items())
    if type(value) is list:
        return sum(_size(item, resolve) for item in value)
    return _PICTURE_BYTES if isinstance(value, bytes) else len(str(value))


def _count(value: object) -> int:
    return max(value, 0) if type(value) is int else 0
