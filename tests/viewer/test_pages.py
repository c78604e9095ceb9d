"""Each page of the viewer, driven as a person would."""

import re

import pytest
from playwright.sync_api import expect
from support import run_id, span, span_id, write
from viewer.scenes import FIX, FIX_AGAIN, MARKUP, png

from afterlog.model.records import Usage

CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) (pen.fillStyle = colour), pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (one) => [...one.childNodes].some((node) => node.data?.trim());
  return [...document.body.querySelectorAll("*")]
    .filter((one) => hasText(one) && one.checkVisibility())
    .map((one) => {
      const under = [];
      for (let at = one; at; at = at.parentElement) {
        under.unshift(getComputedStyle(at).backgroundColor);
      }
      const [back, ink] = [light(under), light([...under, getComputedStyle(one).color])];
      return [Math.max(back, ink) / Math.min(back, ink), one.textContent.slice(0, 40)];
    });
}"""
PAGES = {
    "runs": "a.title",
    "runs?q=basket": ".hit",
    f"runs/1a?span={span_id(6)}": ".outcome",
    "runs/1a?tab=attempts&a=2&b=3": ".diff",
    "runs/1a?tab=report": "[aria-label=Failures]",
    "compare/1a/2a": ".detail .facts",
    "trends?since=all": ".stack",
}


def row(page, name):
    return page.get_by_role("treeitem").filter(has=page.get_by_text(name, exact=True)).first


def selected(page):
    return page.get_by_role("treeitem", selected=True)


def extent(page, name):
    """Where a row's bar starts and how wide it is, as shares of the axis."""
    bar, axis = row(page, name).locator(".bar").bounding_box(), page.locator(".axis").bounding_box()
    return (bar["x"] - axis["x"]) / axis["width"], bar["width"] / axis["width"]


def near(*shares):
    return pytest.approx(shares, abs=0.02)


def test_runs_are_listed_and_filtered(view):
    page = view("runs")
    titles = page.locator("a.title")
    expect(titles).to_have_count(5)
    first = page.locator("tr", has=page.locator(f"[data-key='{run_id(FIX)}']"))
    expect(first).to_contain_text(re.compile(r"ok.*fix the basket.*gpt-4o.*\$0.35.*1m40s"))
    assert "token" not in page.url
    page.get_by_label("Scope").select_option("desk")
    expect(titles).to_have_count(2)
    page.get_by_label("Agent").select_option("coder")
    page.reload()
    expect(titles).to_have_text(["a long weekend"])
    page.get_by_label("Status").select_option("crashed")
    page.get_by_role("link", name="Clear the filters").click()
    expect(titles).to_have_count(5)


def test_a_search_hit_opens_its_span(view):
    page = view("runs")
    expect(page.locator("a.title")).to_have_count(5)
    page.keyboard.type("/cookie expired")
    expect(page.locator(".hit mark")).to_have_text(["cookie expired"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(selected(page)).to_contain_text("chat")
    expect(page.locator(".detail mark")).to_have_text("cookie expired")
    expect(page.locator(".detail mark")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("cookie expired")


def test_a_run_shows_its_symptoms_time_and_error_path(view):
    page = view("runs/1a")
    expect(page.locator(".legend")).to_contain_text(re.compile("Model10.0s10%.*Waiting30.0s30%"))
    assert extent(page, "render slot") == near(0.1, 0.3)
    expect(row(page, "browser")).to_contain_text("the page timed out")
    expect(row(page, "verify")).not_to_contain_text("the page timed out")
    expect(row(page, "guard.decision")).to_contain_text("file-churn blocked")
    page.get_by_role("button", name="Error path").click()
    expect(page.locator(".row .name")).to_have_text(
        ["fix the basket", "patch", "verify", "browser"]
    )
    page.get_by_role("button", name="Fold all").click()
    expect(row(page, "patch").get_by_text("1 failed")).to_be_visible()
    page.goto(page.url.replace("1a", "4a"))
    page.locator(".symptom", has_text="failed").get_by_role("button").first.click()
    expect(page).to_have_url(re.compile("span="))


def test_the_pane_shows_chat_images_events_and_artifacts(view):
    page = view(f"runs/1a?span={span_id(3)}")
    pane = page.get_by_role("complementary")
    expect(pane.locator(".role")).to_have_text(["system", "user", "assistant"])
    expect(pane.locator("[data-reply]")).to_contain_text(re.compile("the cookie.*expired.*grep"))
    expect(pane).to_contain_text(str(2**63 - 1))
    for image, width in zip(pane.locator("img").all(), (96, 64), strict=True):
        expect(image).to_have_js_property("naturalWidth", width)
    row(page, "guard.decision").click()
    expect(pane.locator(".event[open] summary")).to_contain_text("file-churn blocked")
    row(page, "screenshot").click()
    expect(pane.locator(".artifact img")).to_have_js_property("naturalWidth", 120)
    with page.expect_download() as download:
        pane.get_by_label("Download front.png").click()
    assert download.value.path().read_bytes() == png(120, 60)


def test_the_keyboard_walks_folds_and_zooms(view):
    page = view("runs")
    expect(page.locator("a.title")).to_have_count(5)
    page.locator(f"a[data-key='{run_id(FIX)}']").press("Enter")
    expect(page.get_by_role("tree")).to_be_focused()
    for key, name in [
        ("j", "1 of 3"), ("ArrowLeft", "1 of 3"), ("ArrowDown", "guard.decision"),
        ("n", "browser"), ("ArrowLeft", "verify"), ("End", "screenshot"),
    ]:  # fmt: skip
        page.keyboard.press(key)
        expect(selected(page)).to_contain_text(name)
    expect(page).to_have_url(re.compile(f"span={span_id(9)}$"))
    page.keyboard.press("z")
    assert extent(page, "screenshot")[1] > 0.9
    page.keyboard.press("p")
    expect(row(page, "browser").locator(".bar")).to_be_visible()
    page.keyboard.press("0")
    assert extent(page, "screenshot") == near(0.8, 0.2)
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Zoom to the span")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.type("/slot")
    expect(page.get_by_role("treeitem")).to_have_count(3)


def test_the_mouse_zooms(view):
    page = view("runs/1a")
    expect(page.locator(".split-bar")).to_be_visible()
    axis = page.locator(".axis").bounding_box()
    page.mouse.move(axis["x"] + axis["width"] * 0.1, axis["y"] + 9)
    page.mouse.down()
    page.mouse.move(axis["x"] + axis["width"] * 0.5, axis["y"] + 9, steps=2)
    page.mouse.up()
    expect(page.locator(".axis .window")).to_be_visible()
    assert extent(page, "render slot") == near(0, 0.75)
    page.get_by_label("Show the whole run").click()
    row(page, "render slot").dblclick()
    assert extent(page, "render slot")[1] > 0.9


def test_days_of_idling_are_drawn_short(view):
    page = view("runs/3a")
    expect(page.locator(".axis-lines .idle")).to_have_count(2)
    assert extent(page, "Bash")[1] > 0.15
    page.get_by_role("button", name="Shorten idle").click()
    assert extent(page, "Bash")[1] < 0.01


def test_days_between_turns_are_no_part_of_the_time_split(view):
    legend = view("runs/3a").get_by_label("Where the time went")
    expect(legend).to_contain_text(re.compile(r"Model1m00s33%Tools2m00s67%.*5d23h"))
    expect(legend).not_to_contain_text("Waiting")


def test_a_cost_that_may_be_more_is_marked_as_in_the_terminal(live_url, visit, store_path):
    fields = {"kind": "model", "data": {"model": "gpt-4o"}}
    write(store_path, span(1, "chat", 0, 1, usage=Usage(100_000, 0, partial=True), **fields))
    expect(visit(live_url).get_by_role("cell", name="$0.25")).to_have_text("$0.25+")


def test_only_rows_in_sight_are_drawn(view):
    page = view(f"runs/5a?span={span_id(1502)}")
    expect(selected(page)).to_contain_text("step 1500")
    expect(selected(page)).to_be_in_viewport()
    page.get_by_role("tree").evaluate("tree => tree.scrollTop = tree.scrollHeight")
    expect(row(page, "step 1999")).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 60


def test_a_long_run_gets_the_rest_of_its_rows(view):
    page = view("runs/5a")
    expect(page.locator(".split-bar")).to_be_visible()
    page.keyboard.press("End")
    expect(selected(page)).to_contain_text("step 1999")


def test_attempts_are_side_by_side(view):
    page = view(f"runs/1a?span={span_id(8)}")
    page.get_by_role("link", name="What changed?").click()
    expect(page.locator("ins code").first).to_have_text("Mind the layout.")
    expect(page.get_by_role("row", name="Attempt 3")).to_contain_text("came back")
    expect(page.locator(".sides img")).to_have_js_property("naturalWidth", 120)
    page.get_by_label("Attempt 1 on the left").check()
    brief = page.locator(".card", has=page.get_by_role("heading", name="brief.md"))
    expect(brief.locator("mark")).to_have_text(["euros", "pounds"])
    brief.get_by_role("button", name="17 unchanged lines").click()
    expect(brief.locator(".line")).to_have_count(22)


def test_two_runs_are_aligned(view):
    page = view("runs")
    for run in (FIX, FIX_AGAIN):
        line = page.locator("tr", has=page.locator(f"[data-key='{run_id(run)}']"))
        line.get_by_role("checkbox").click()
        expect(page).to_have_url(re.compile(run_id(run)))
    expect(selected(page)).to_contain_text(re.compile("chat.*10.0s → 5.0s"))
    expect(row(page, "lint")).to_have_attribute("data-change", "added")
    expect(row(page, "render slot")).to_have_attribute("data-change", "missing")
    expect(row(page, "verify")).to_contain_text("error → ok")
    page.get_by_role("button", name="In A").click()
    expect(page.get_by_label("Span in A")).to_contain_text("The cookie expired.")
    page.get_by_label("Swap").click()
    expect(row(page, "lint")).to_have_attribute("data-change", "missing")


def test_trends_chart_each_day(view):
    page = view("trends?since=all&scope=shop")

    def figures(title):
        return page.locator(f"table[aria-label='{title}'] tbody tr")

    expect(figures("Cost by day")).to_have_text(["1 Dec 2026$0.35", "2 Dec 2026$0.60"])
    expect(figures("Failure causes by day")).to_have_text(["1 Dec 20261"])
    expect(figures("Time by day")).to_have_count(2)
    expect(figures("Rules").filter(has_text="price").locator(".number")).to_have_text([*"2101"])
    stacks = page.get_by_role("img", name="Cost by day").locator(".stack").all()
    first, second = (stack.bounding_box()["height"] for stack in stacks)
    assert first / second == pytest.approx(0.35 / 0.60, abs=0.02)


def test_hostile_text_stays_text(view):
    page = view("runs")
    home = page.url.split("#")[0]
    for path, ready in {
        "runs": "a.title",
        "runs?q=onerror": ".hit",
        f"runs/4a?span={span_id(3)}": ".artifact",
        f"runs/4a?span={span_id(1)}": ".event",
        "runs/4a?tab=attempts": ".diff",
        "runs/4a?tab=report": "[aria-label=Failures]",
        "compare/4a/1a": ".detail .facts",
        "trends?since=all": ".stack",
        f"runs/4a?span={span_id(2)}": ".message",
    }.items():
        page.goto(f"{home}#/{path}")
        expect(page.locator(ready).first).to_be_visible()
        expect(page.locator("main")).to_contain_text(MARKUP[:43])
        expect(page.locator("body :is(script, img[onerror]), [role=alert]")).to_have_count(0)
    expect(page.locator(".detail")).to_contain_text("red ␇ \ufffdgnp.exe")
    expect(page.locator(".detail img")).to_have_count(0)
    page.get_by_role("button", name="Show all 200,000 characters").click()
    assert page.locator(".detail").evaluate("pane => pane.scrollWidth <= pane.clientWidth")
    assert page.evaluate("window.pwned") is None


def test_every_page_is_legible_in_both_themes_and_fits_a_phone(view):
    page = view("runs")
    home = page.url.split("#")[0]
    for path, ready in PAGES.items():
        page.set_viewport_size({"width": 1400, "height": 800})
        page.goto(f"{home}#/{path}")
        expect(page.locator(ready).first).to_be_visible()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            ratios = page.evaluate(CONTRAST)
            assert len(ratios) > 10
            assert [found for found in ratios if found[0] < 4.5] == [], (path, scheme)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.locator("main").evaluate("main => main.scrollWidth <= innerWidth"), path


def test_the_theme_follows_the_system_until_it_is_switched(view):
    page = view("runs", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 19)")
    page.get_by_label("Light or dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(248, 248, 247)")


def test_a_bad_link_or_no_token_says_what_is_wrong(view, visit, scenes_url):
    page = view("runs/ffff", refusals=True)
    expect(page.get_by_role("alert")).to_contain_text("No run starts with 'ffff'")
    page.goto(page.url.replace("ffff", "1a?span=ffff"))
    expect(page.get_by_role("alert")).to_have_text("This run has no span ffff.")
    stranger = visit(scenes_url.split("?")[0], refusals=True)
    expect(stranger.get_by_role("alert")).to_contain_text("token")


def test_a_failed_check_behind_a_pipe_is_shown(live_url, visit, store_path):
    data = {"command": "pytest | tail", "output": "1 failed in 0.1s"}
    write(
        store_path, span(1, "task", 0, 2), span(2, "Bash", 0, 1, parent=1, kind="tool", data=data)
    )
    page = visit(live_url)
    expect(page.locator("td.checks")).to_have_text("1")
    page.locator("a.title").click()
    row(page, "Bash").click()
    expect(page.locator(".detail .facts")).to_contain_text("failed test: 1 failed in 0.1s")
