"""Markdown and code, as the nodes that the Conversation tab draws."""

import random

import pytest

from afterlog.web.languages import LANGUAGES
from afterlog.web.markdown import MarkdownRenderer
from afterlog.web.syntax import highlight, highlight_diff

PIECES = [
    *" \n\r\t\"'`\\/*#<>(){}[]$@=:;.-_!|~+0a&",
    *("/*", "*/", "//", '"""', "<!--", "<a ", "if ", "```", "\n\n", "](", "1. ", "|-", "${", "é"),
]
DRAWN = {"p", "blockquote", "ul", "ol", "li", "em", "strong", "s", "code", "pre", "br", "hr", "a"}
DRAWN |= {"table", "thead", "tbody", "tr", "th", "td", "image", "token", "plain"}
DRAWN |= {f"h{level}" for level in range(1, 7)}
FIRST_NAMES = [names.split()[0] for names in LANGUAGES]


def spelled(nodes):
    return "".join(node if isinstance(node, str) else spelled(node[1]) for node in nodes)


def names_in(nodes):
    elements = [node for node in nodes if not isinstance(node, str)]
    return {name for node in elements for name in (node[0], *names_in(node[1]))}


def colours(nodes):
    return [(node[2], spelled(node[1])) for node in nodes if not isinstance(node, str)]


def jumbles(seed, count=60):
    rng = random.Random(seed)
    return ["".join(rng.choices(PIECES, k=rng.randrange(60))) for _ in range(count)]


@pytest.mark.parametrize("language", FIRST_NAMES)
def test_colouring_never_changes_the_code(language):
    rng = random.Random(language)
    for code in jumbles(language):
        assert spelled(highlight(code, language)) == code
        lines = [(rng.choice("+- "), line) for line in code.split("\n")]
        drawn = highlight_diff("\n".join(map("".join, lines)), f"a.{language}")
        assert [(sign, spelled(nodes)) for sign, nodes in drawn] == lines


@pytest.mark.parametrize(
    ("language", "code", "expected"),
    [
        ("src/a.PY", "x.if_ = f'#' # it's", [("string", "f'#'"), ("comment", "# it's")]),
        ("tsx", "<p>it's http://a</p> /* 1\n*/", [("comment", "/* 1\n*/")]),
        ("rust", "&'a str, 'b'", [("string", "'b'")]),
        ("bash", "cat a#b $HOME --if", [("name", "$HOME")]),
        ("json", '{"a": "b"}', [("name", '"a"'), ("string", '"b"')]),
        ("notes.txt", "if 'x'", []),
    ],
)
def test_code_is_coloured_by_its_language_or_file_name(language, code, expected):
    assert colours(highlight(code, language)) == expected


def test_a_changed_line_that_opens_a_string_opens_it_once():
    diff = '@@ -1 +1 @@\n-a = """old\n+a = """new\n text"""\n pass'
    header, *lines = highlight_diff(diff, "a.py")
    assert header == ("@", ["Line 1"])
    *_, text, after = (colours(nodes) for _, nodes in lines)
    assert (text, after) == ([("string", 'text"""')], [("keyword", "pass")])


def test_any_text_becomes_only_the_nodes_that_the_page_draws():
    seen = set()
    for text in jumbles("markdown", 600):
        seen |= names_in(MarkdownRenderer().render(text))
    assert len(seen) > 10 and seen <= DRAWN


@pytest.mark.parametrize(
    "text", ["<b>x</b> <!-- hidden -->", "[secret]: https://a.example", "__init__.py and __all__"]
)
def test_text_that_markdown_would_swallow_stays(text):
    assert spelled(MarkdownRenderer().render(text)) == text


@pytest.mark.parametrize(
    "text", ["[" * 99_000, "> " * 30 + "deep", "word " * 30_000], ids=["slow", "deep", "long"]
)
def test_markdown_past_a_limit_stays_plain(text):
    assert MarkdownRenderer(cpu_seconds=0.01).render(text) == [["plain", [text]]]


def test_one_allowance_of_time_covers_all_of_a_pages_texts():
    renderer = MarkdownRenderer(cpu_seconds=0.05)
    assert names_in(renderer.render("*a*")) == {"p", "em"}
    renderer.render("[" * 99_000)
    assert names_in(renderer.render("*a*")) == {"plain"}
