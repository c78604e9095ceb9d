"""The viewer on a store that is being written, and as an exported file."""

import subprocess
import sys

from playwright.sync_api import expect
from support import python, span_id
from viewer.scenes import MARKUP

WORKER = """
    with afterlog.span("deploy", kind="agent"):
        input()
        with afterlog.span("upload", kind="tool"):
            input()
"""
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["starlette", "uvicorn", "anyio", "opentelemetry"]))
from afterlog.__main__ import main
main()
"""


def test_a_run_appears_grows_and_crashes_without_a_reload(live_url, visit, store_path):
    page = visit(live_url, reduced_motion="reduce")
    expect(page.locator(".empty")).to_contain_text(str(store_path))
    expect(page.locator(".empty")).to_contain_text("afterlog import")
    expect(page.locator(".connection")).to_have_text("Live")
    with subprocess.Popen(python(WORKER), stdin=subprocess.PIPE, bufsize=0) as worker:
        expect(page.locator("tbody tr")).to_contain_text("running")
        assert page.evaluate("document.getAnimations().length") == 0
        page.get_by_role("link", name="deploy").click()
        expect(page.get_by_role("treeitem")).to_have_count(1)
        worker.stdin.write(b"\n")
        upload = page.get_by_role("treeitem").filter(has_text="upload")
        expect(upload).to_have_attribute("data-status", "running")
        upload.click()
        worker.kill()
    expect(upload).to_have_attribute("data-status", "crashed")
    expect(page.locator(".symptom").first).to_contain_text("crashed")
    expect(page.get_by_role("complementary")).to_contain_text("In flight when its process died")


def test_an_exported_file_needs_no_server_and_no_extra(scenes_store, visit, tmp_path):
    file = tmp_path / "run.html"
    words = ["export", "1a", "--format", "html", "-o", file, "--store", scenes_store]
    subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS, *words], check=True)
    page = visit(f"{file.as_uri()}#/?span={span_id(3)}", offline=True)
    expect(page.get_by_role("heading", level=1)).to_have_text("fix the basket")
    expect(page.locator(".legend")).to_contain_text("Waiting30.0s")
    expect(page.locator(".detail img").first).to_have_js_property("naturalWidth", 96)
    expect(page.locator(".top")).to_have_css("height", "44px")
    page.keyboard.press("n")
    expect(page.locator(".outcome")).to_contain_text("the page timed out")
    page.get_by_role("link", name="Attempts").click()
    page.get_by_label("Attempt 3 on the right").check()
    expect(page.locator("ins", has_text="Mind the layout.")).to_be_visible()
    page.get_by_role("link", name="Report").click()
    expect(page.get_by_role("table", name="Failures")).to_contain_text("timeout")


def test_hostile_text_stays_text_in_a_file_saved_from_the_viewer(view, visit, tmp_path):
    page = view("runs/4a")
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save").click()
    download.value.save_as(file := tmp_path / download.value.suggested_filename)
    page = visit(f"{file.as_uri()}#/?span={span_id(2)}")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.locator("[data-reply]")).to_contain_text(MARKUP)
    expect(page.locator(".detail")).to_contain_text("__proto__")
    assert page.evaluate("window.pwned") is None
