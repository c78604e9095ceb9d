"""Check the docs against the code: examples run, links resolve, and commands and options exist."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import jsonschema
import pytest
from support import AFTERLOG, ROOT

from afterlog.cli.main import cli

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
RUNNABLE_SESSIONS = ("reading.md", "upkeep.md", "format.md", "labels.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def for_pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_generated_pages_are_current():
    subprocess.run([sys.executable, DOCS / "generate.py", "."], check=True)
    generated = {page.name: page.read_text() for page in Path().iterdir()}
    assert generated
    assert generated == {name: (DOCS / name).read_text() for name in generated}, "run: make docs"


@for_pages_with("python")
def test_python_examples_run(page):
    if page.name == "integrations.md" and sys.version_info >= (3, 15):
        pytest.importorskip("openinference", reason="it does not install on Python 3.15")
    Path("example.py").write_text("\n".join(blocks(page, "python")))
    result = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert result.returncode == 0 and "afterlog: cannot" not in result.stderr, result.stderr


@for_pages_with("toml")
def test_settings_examples_are_valid(page, store):
    for example in blocks(page, "toml"):
        Path("afterlog.toml").write_text(example)
        assert type(store)().doctor().problems == []


@pytest.mark.parametrize("name", RUNNABLE_SESSIONS)
def test_terminal_sessions_run(name, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(AFTERLOG).parent}:{os.environ['PATH']}")
    commands = re.findall(r"^\$ (.*)", "".join(blocks(DOCS / name, "console")), re.MULTILINE)
    assert commands
    subprocess.run(["sh", "-ec", "\n".join(commands)], check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_that_a_page_names_exists(page):
    lines = re.findall(
        r"(?:^\$ |^ *|`)afterlog ([a-z]+\b[^`\n|#]*)", _shell_examples(page), re.MULTILINE
    )
    for line in lines:
        name, *words = shlex.split(re.split(r"  |['\"]| -- ", line)[0].rstrip("\\"))
        context = click.Context(cli, **cli.context_settings)
        command = cli.get_command(context, name)
        assert command, line
        if isinstance(command, click.Group) and words and words[0] in command.commands:
            command = command.commands[words[0]]
        known = {opt for p in command.get_params(context) for opt in p.opts + p.secondary_opts}
        options = {word.partition("=")[0] for word in words if word.startswith("--")} - {"--"}
        assert options <= known, line


def _shell_examples(page):
    inline = re.findall(r"`afterlog [^`\n]+`", page.read_text())
    return "\n".join([*inline, *blocks(page, "console"), *blocks(page, "sh")])


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            slugs = {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_demo_has_what_it_promises_and_its_records_fit_the_schema(store, store_path):
    subprocess.run([sys.executable, ROOT / "examples/demo_agent.py"], check=True)
    spans = store.trace().spans
    assert [bool(span.findings) for span in spans if span.kind == "attempt"] == [True, False]
    assert ("tool", "error") in {(span.kind, span.status) for span in spans}
    assert any(span.kind == "wait" for span in spans) and store.run().status == "ok"
    validator = jsonschema.Draft202012Validator(
        json.loads((DOCS / "record.schema.json").read_text())
    )
    examples = blocks(DOCS / "format.md", "json")
    for text in [*examples, *(path.read_text() for path in store_path.glob("traces/*/*.ndjson"))]:
        for line in text.splitlines():
            validator.validate(json.loads(line))
    assert not validator.is_valid({"v": 2, "ts": "", "type": "x"})
