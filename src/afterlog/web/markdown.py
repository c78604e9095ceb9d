"""Markdown as a tree of plain nodes. It is never HTML, so recorded text cannot become markup."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from afterlog.web.syntax import Node, highlight

_MAX_CHARACTERS = 100_000
_MAX_DEPTH = 24


def _check_deadline(state: StateBlock | StateInline, *_: int) -> bool:
    """A parser rule that matches nothing, and raises TimeoutError once the time is used up."""
    if time.thread_time() > state.env["deadline"]:
        raise TimeoutError
    return False


# HTML stays text, and so does a link's definition, which would otherwise vanish.
_PARSER = MarkdownIt("js-default").disable("reference")
_PARSER.block.ruler.before("table", "deadline", _check_deadline)
_PARSER.inline.ruler.before("text", "deadline", _check_deadline)


class MarkdownRenderer:
    """Renders any number of texts in one thread, in about `cpu_seconds` for all of them.

    A real message takes a millisecond, but a long row of `[` takes seconds.
    """

    def __init__(self, cpu_seconds: float = 1.0) -> None:
        self._deadline = time.thread_time() + cpu_seconds

    def render(self, text: str) -> list[Node]:
        """Return Markdown as nodes, or as plain text if it is too long, too deep or too slow."""
        with suppress(TimeoutError, RecursionError):
            if len(text) <= _MAX_CHARACTERS:
                return _to_tree(_PARSER.parse(text, {"deadline": self._deadline}))
        return [["plain", [text]]]


def _to_tree(tokens: Sequence[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    for token in _flatten(tokens):
        if token.markup == "__":  # far more often `__init__` than bold
            stack[-1].append(token.markup)
        elif token.nesting > 0:
            if len(stack) > _MAX_DEPTH:
                raise RecursionError
            stack.append([])
            stack[-2].append([token.tag, stack[-1], *_detail(token)])
        elif token.nesting < 0:
            stack.pop()
        else:
            stack[-1].append(_leaf(token))
    return stack[0]


def _flatten(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from token.children or ()
        elif not token.hidden:
            yield token


def _detail(token: Token) -> list[str]:
    """Return a link's address, a list's first number or a cell's alignment, if there is one."""
    values = (token.attrs[key] for key in ("href", "start", "style") if key in token.attrs)
    return [str(value).removeprefix("text-align:") for value in values]


def _leaf(token: Token) -> Node:
    match token.type:
        case "fence" | "code_block":
            language = token.info.strip().partition(" ")[0]
            return ["pre", highlight(token.content.removesuffix("\n"), language)]
        case "code_inline":
            return ["code", [token.content]]
        case "image":
            return ["image", [token.content], str(token.attrs["src"])]
        case "softbreak" | "hardbreak" | "hr":
            return [token.tag, []]
    return token.content
