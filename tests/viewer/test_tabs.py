"""The Conversation and Context tabs and the export dialog, in a browser."""

import os
import re
from contextlib import chdir
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from playwright.sync_api import expect
from serving import serving
from support import run_id, write
from viewer import scenes, sessions
from viewer.conftest import clean_environment
from viewer.scenes import MARKUP

import afterlog


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabs")
    with patch.dict(os.environ, clean_environment(folder), clear=True), chdir(folder):
        store = afterlog.Store(folder / "store")
        store.import_files(sessions.long_session("long", 60).save(folder / "long.jsonl"))
        write(store.path, *scenes.hostile())
        runs = {
            "hostile": run_id(scenes.HOSTILE),
            "fix": sessions.save_fix(store, folder),
            "costly": sessions.save_costly(store, folder),
            "support": sessions.record_support(afterlog.Recorder(store.path)),
            "long": store.run("long").id,
        }
    with store, serving("--store", store.path, env=clean_environment(folder), cwd=folder) as served:
        pages = {name: f"{served.url}#/runs/{run}" for name, run in runs.items()}
        yield SimpleNamespace(store=store, folder=folder, url=served.url, runs=runs, **pages)


def tab(page, name):
    return page.get_by_role("navigation", name="Views of the run").get_by_role("link", name=name)


def call(page, words):
    return page.locator("details.call", has=page.locator("summary", has_text=words)).last


def top_of(locator):
    return round(locator.bounding_box()["y"])


def read_the_fix(page):
    """Check the conversation of `sessions.save_fix`, opening what is folded."""
    expect(tab(page, "Conversation")).to_have_attribute("aria-current", "page")
    transcript = page.get_by_role("article")
    expect(transcript.get_by_role("heading", name="The cause")).to_be_visible()
    expect(transcript.locator("strong")).to_have_text("each line")
    expect(transcript.get_by_role("cell", name="29.97")).to_have_css("text-align", "right")
    expect(transcript.locator("pre [data-token=comment]")).to_have_text("# too early")
    expect(transcript.locator(".edit del")).to_have_text("return round(x)")
    expect(transcript.locator(".edit ins [data-token=string]")).to_have_text('"exact"')

    expect(transcript).not_to_contain_text("line 299")
    tests = call(page, "pytest -q")
    tests.locator("summary").click()
    tests.get_by_role("button", name="Show all").first.click()
    expect(tests).to_contain_text(sessions.LOG)

    expect(transcript).not_to_contain_text("checkout")
    helper = transcript.locator("[data-entry=agent]")
    expect(helper).to_contain_text(re.compile(r"Find the callers1 tool call<?\$0\.0"))
    helper.locator("summary").click()
    expect(helper).to_contain_text(re.compile("Who calls total.*Only checkout does"))
    helper.get_by_text("Its own messages").click()
    call(page, "Grep").locator("summary").click()
    expect(helper).to_contain_text("src/checkout.py")

    outline = page.get_by_role("navigation", name="Turns and changes")
    expect(outline).to_contain_text("9fceb02Round once")
    expect(outline).to_contain_text("cd /code/shop && claude --resume fix")
    pull_request = outline.get_by_role("link", name="acme/shop#7")
    expect(pull_request).to_have_attribute("href", "https://github.com/acme/shop/pull/7")
    outline.get_by_role("button", name=re.compile(r"cart\.py src.*\+1.*−1")).click()
    expect(transcript.locator(".edit")).to_be_in_viewport()


def check_hostile_text_is_inert(page):
    """`visit` also fails the test on any request to another place."""
    reply = page.locator("[data-entry=reply] > .markdown").last
    expect(reply).to_contain_text(MARKUP)
    expect(reply).to_contain_text("[image: chart]")
    expect(reply.locator("img, iframe, script")).to_have_count(0)
    expect(reply.locator("[href]")).to_have_attribute("href", "https://thief.example/login")
    expect(reply).to_contain_text("https://bank.example (thief.example)")
    assert page.evaluate("window.pwned") is None


def test_a_session_opens_as_one_transcript(site, visit):
    page = visit(site.fix)
    read_the_fix(page)
    check_hostile_text_is_inert(page)


def test_hostile_names_and_errors_stay_text(site, visit):
    page = visit(f"{site.hostile}?tab=conversation")
    page.locator("[data-entry=notice] summary").click()
    expect(page.locator(".call-body")).to_contain_text(MARKUP)
    tab(page, "Context").click()
    expect(page.get_by_role("table", name="Dearest items")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    assert page.evaluate("window.pwned") is None


def test_a_step_opens_in_the_timeline_and_back_is_the_same_place(site, visit):
    page = visit(f"{site.long}?turn=50")
    expect(page.get_by_role("heading", name="Turn 50")).to_be_in_viewport()
    page.keyboard.press("j")
    expect(page.locator(".outline [aria-current]")).to_contain_text("Question 51?")
    step = call(page, "ls 52")
    step.locator("summary").click()
    link = step.get_by_role("link", name="Open in the timeline")
    link.scroll_into_view_if_needed()
    before = top_of(link)
    link.click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("ls 52")
    step_url = page.url
    page.go_back()
    expect(link).to_be_in_viewport()
    assert top_of(link) == before
    page.get_by_title("Go to the end").click()
    expect(page.get_by_text("Answer 60.").first).to_be_in_viewport()

    page.goto(step_url)
    page.reload()
    expect(tab(page, "Timeline")).to_have_attribute("aria-current", "page")


def test_a_search_hit_in_a_reply_opens_at_the_marked_match(site, visit):
    page = visit(f"{site.url}#/runs?q=answer+54&kind=reply")  # its prompt is on the page before
    page.locator("a.hit").click()
    expect(page.locator(".markdown mark")).to_have_text("Answer 54")
    expect(page.locator(".markdown mark")).to_be_in_viewport()
    assert top_of(page.locator(".markdown mark")) < 150


def test_a_live_session_keeps_the_readers_place_or_follows_its_end(site, visit):
    session = sessions.long_session("live", 13)  # the next turn begins a new page

    def grow(turn):
        site.store.import_files(sessions.add_turn(session, turn).save(site.folder / "live.jsonl"))

    grow(14)
    page = visit(f"{site.url}#/runs/{site.store.run('live').id}?turn=13")
    expect(page.locator(".connection")).to_have_text("Live")
    step = call(page, "ls 14")
    step.locator("summary").click()
    step.get_by_role("button", name="Show all").click()
    step.locator("summary").scroll_into_view_if_needed()
    before = top_of(step)
    grow(15)
    expect(page.get_by_text("Answer 15.")).to_be_attached()
    expect(step).to_contain_text("line 299")
    assert top_of(step) == before

    page.get_by_title("Go to the end").click()
    expect(page.get_by_text("Answer 15.")).to_be_in_viewport()
    grow(16)
    expect(page.get_by_text("Answer 16.")).to_be_in_viewport()


def test_a_programs_chat_has_its_instructions_and_whole_tool_results(site, visit):
    page = visit(site.support, viewport={"width": 390, "height": 800})
    expect(tab(page, "Timeline")).to_have_attribute("aria-current", "page")
    tab(page, "Conversation").click()
    entries = ["InstructionsBe kind.", "Where is it?", "track", "In Oslo."]
    expect(page.locator(".entry")).to_contain_text(entries)
    step = call(page, "track")
    step.locator("summary").click()
    step.get_by_role("button", name="Show all").click()
    expect(step).to_contain_text(sessions.LOG)
    step = call(page, "draw")
    step.locator("summary").click()
    expect(step.locator(".call-body")).to_contain_text("patchnorth")
    expect(step.locator("img")).to_have_js_property("naturalWidth", 96)
    assert page.locator(".run-page").evaluate("page => page.scrollWidth") == 390
    tab(page, "Context").click()
    expect(page.locator(".context")).to_contain_text("No model call in this run reported")


def test_context_agrees_with_the_command_and_links_to_steps(site, visit, cli):
    printed = cli("context", site.runs["costly"], "--store", site.store.path).stdout
    report = site.store.context(site.runs["costly"])
    page = visit(f"{site.costly}?tab=context")
    dearest = page.get_by_role("table", name="Dearest items").locator("tbody tr").first
    expect(dearest).to_contain_text("tests/fixtures/orders.json")
    source = page.get_by_role("table", name="Where the money went").locator("tbody tr").first
    for row in (dearest, source, page.locator(".context .figures")):
        assert re.search(r"\$[\d.]+", row.inner_text())[0] in printed.split()
    expect(page.locator(".window-plot path")).to_have_count(5)
    expect(page.locator(".window-plot [data-mark=compaction]")).to_have_count(1)
    misses = page.locator(".window-plot [data-mark=miss]")
    expect(misses).to_have_count(len(report.cache_misses))
    expect(misses.first).to_have_attribute("title", re.compile("expired in a pause of 47m"))
    page.locator(".pointer-area").hover(position={"x": 2, "y": 50})
    expect(page.locator(".tooltip")).to_contain_text("first prompt21.4k")
    page.locator(".context .card").last.scroll_into_view_if_needed()
    dearest.hover()
    before = top_of(dearest)
    dearest.get_by_role("link").click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("orders.json")
    page.go_back()
    expect(dearest).to_be_in_viewport()
    assert top_of(dearest) == before


def save_export(page, choice, folder):
    page.get_by_role("button", name="Export").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("the prompts and replies of 8 model calls")
    expect(dialog).to_contain_text("the arguments and results of 5 tool calls")
    dialog.get_by_label(choice).check()
    with page.expect_download() as download:
        dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)
    download.value.save_as(file := folder / download.value.suggested_filename)
    return file


def test_an_exported_file_has_both_tabs(site, visit, tmp_path):
    page = visit(save_export(visit(site.fix), "With content", tmp_path).as_uri(), offline=True)
    read_the_fix(page)
    check_hostile_text_is_inert(page)
    tab(page, "Context").click()
    expect(page.locator(".small-charts figure")).to_have_count(1)
    page.locator(".small-charts figcaption a").click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("Who calls")


def test_export_can_leave_content_out(site, visit, tmp_path):
    file = save_export(served := visit(site.fix), "Without content", tmp_path)
    assert not re.search("off by a cent|cart\\.py|of the log|Round once", file.read_text())
    page = visit(file.as_uri(), offline=True)
    cost = served.locator(".run-head .figures dd").last.text_content()
    expect(page.locator(".run-head .figures")).to_contain_text(f"Cost{cost}")
    expect(page.locator(".prompt").first).to_contain_text("[not stored]")
    expect(page.locator(".call .name")).to_contain_text(["Bash", "Edit", "Bash"])
    tab(page, "Context").click()
    expect(page.locator(".window-plot").first).to_be_visible()
