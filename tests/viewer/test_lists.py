"""The viewer's shell, its list of runs and its trends. The tests share one server and store."""

import pytest
from playwright.sync_api import expect
from serving import serving
from support import span, span_id, write
from viewer.conftest import clean_environment

GROWING = 6


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("lists") / "store"


@pytest.fixture(scope="module")
def served(shared):
    with serving("--store", shared, env=clean_environment(shared.parent)) as server:
        yield server


@pytest.fixture
def go(served, visit):
    return lambda path, **options: visit(f"{served.url}#/{path}", **options)


def test_a_live_update_leaves_open_what_is_open_and_the_selected_row_in_place(go, shared):
    def step(number, name, start, parent, **fields):
        return span(number, name, start, start + 1, parent=parent, run=GROWING, **fields)

    prompt = {"prompt": "a line\n" * 200}
    below = [step(n, f"below {n}", n, 1, data=prompt) for n in range(100, 160)]
    write(shared, step(1, "growing", 0, None), step(2, "branch", 0, 1), *below, scope="live")
    page = go(f"runs/6a?span={span_id(130)}")
    page.get_by_role("button", name="Show all 1,400 characters").click()
    row = page.get_by_role("treeitem", selected=True)
    page.evaluate("getSelection().selectAllChildren(document.querySelector('.detail pre'))")
    top = row.bounding_box()["y"] - page.get_by_role("tree").bounding_box()["y"]
    late = step(9, "late", 130, 130, status="error", error="boom")
    write(shared, *(step(n, "grown", 0, 2) for n in (3, 4, 5)), late, scope="live")
    expect(row.get_by_text("1 failed")).to_be_attached()
    assert row.bounding_box()["y"] - page.get_by_role("tree").bounding_box()["y"] == top
    expect(page.get_by_role("button", name="Show less")).to_be_focused()
    assert page.evaluate("String(getSelection())").count("a line") == 200
