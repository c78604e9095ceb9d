"""The source keeps to what the oldest supported Python gets right."""

import ast
import re

from support import ROOT

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]*\})\+")


def strings_matching(pattern):
    """The places in the source where a string literal matches."""
    found = []
    for path in sorted((ROOT / "src").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            text = node.value if isinstance(node, ast.Constant) else None
            text = text.decode("latin-1") if isinstance(text, bytes) else text
            if isinstance(text, str) and pattern.search(text):
                found.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    return found


def test_no_regular_expression_has_a_possessive_group():
    """Before Python 3.11.5, `(?:ab?c)*+` matches "a". The atomic `(?>(?:ab?c)*)` is right."""
    assert all(map(POSSESSIVE_GROUP.search, ["(?:a|b)*+", "(a)++", "(a)?+", "(a){1,9}+"]))
    assert strings_matching(POSSESSIVE_GROUP) == []
