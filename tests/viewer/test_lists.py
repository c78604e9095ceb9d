"""The viewer's shell, its list of runs, its search and its trends.

The tests share one server and store. One that writes to it has a scope of its own.
"""

import re

import pytest
from playwright.sync_api import expect
from serving import serving
from support import T0, record, run_id, span, span_id, write
from viewer.scenes import MARKUP

import afterlog
from afterlog.model.records import Usage
from afterlog.model.times import SECOND, now, to_datetime

GROWING, RESUMED, CHATTY, ROUNDED, CLEARED, HOSTILE = range(6, 12)
DAY = 86_400
JOBS = 260
LONG_NAME = "Work out why the nightly export of the invoices stops at the second page"


def call(number, run, at, tokens, model="gpt-4o", seconds=1):
    """At gpt-4o's price, a million tokens in cost $2.50."""
    fields = {"kind": "model", "usage": Usage(tokens, 0), "data": {"model": model}}
    return span(number, "chat", at, at + seconds, run=run, parent=1, **fields)


def job(number):
    """Ten a day from 20 November. Each costs more than the last, and prompt b scores higher."""
    run, at, prompt = 0x1000 + number, (number // 10 - 11) * DAY + number, "ab"[number % 2]
    data = {"run_labels": {"prompt": prompt}, "agent": "coder" if number else "veteran"}
    failure = {"status": "error", "error": "the needle broke"} if number == 5 else {}
    quality = {"name": "quality", "value": number % 2 + number / 1000}
    tool = span(3, "grep", at, at + 1, run=run, parent=1, kind="tool") if number == 7 else []
    return [
        *span(1, f"job {number}", at, at + 2, run=run, kind="agent", data=data, **failure),
        *call(2, run, at, 4000 * (number + 1)),
        *tool,
        record("score", at + 5, run, id=f"q{number}", data=quality),
    ]


def days_ago(days):
    """Return the noon of an earlier day, in seconds after T0."""
    return ((now() - T0) // SECOND + DAY // 2) // DAY * DAY - days * DAY


RESUMED_AT = days_ago(2)


def resumed_session():
    first, second = RESUMED_AT - 40 * DAY, RESUMED_AT
    return [
        span(1, LONG_NAME, first, second + 30, run=RESUMED, kind="agent"),
        call(2, RESUMED, first, 400_000, seconds=50),
        span(3, "next prompt", first + 50, second, run=RESUMED, parent=1, kind="wait"),
        call(4, RESUMED, second, 800_000, seconds=30),
    ]


def chatter(numbers):
    fields = {"run": CHATTY, "parent": 1, "kind": "tool"}
    return [span(n, "Bash", n, n + 1, data={"output": f"needle {n}"}, **fields) for n in numbers]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    path = tmp_path_factory.mktemp("lists") / "store"
    write(path, *map(job, range(JOBS)), scope="jobs")
    write(path, *resumed_session(), scope="resumed")
    write(path, span(1, "chatty", 0, 99, run=CHATTY), *chatter(range(2, 32)), scope="chat")
    return path


def expect_runs(page, count, first=None):
    expect(page.locator(".match-count")).to_have_text(re.compile(f"^{count} runs?(,|$)"))
    if first:
        expect(page.locator("a.title").first).to_have_text(first)


def rows(page, table):
    return page.locator(f"table[aria-label='{table}'] tbody tr")


def test_runs_are_sorted_by_any_figure(go):
    page = go("runs?scope=jobs")
    expect(page.locator(".match-count")).to_have_text("260 runs, 100 shown")
    for heading, order, first in [
        ("Cost", "descending", "job 259"), ("Cost", "ascending", "job 0"),
        ("Tool calls", "descending", "job 7"), ("quality", "descending", "job 259"),
        ("quality", "ascending", "job 0"),
    ]:  # fmt: skip
        page.get_by_role("link", name=heading, exact=True).click()
        expect(page.locator(f"th[aria-sort={order}]")).to_have_text(heading)
        expect_runs(page, 260, first)


def test_filters_apply_and_back_undoes_each(go):
    page = go("runs?scope=jobs&until=2026-11-23")
    expect_runs(page, 30, "job 29")
    expect(page.get_by_label("To", exact=True)).to_have_value("2026-11-22")
    page.get_by_label("From").fill("2026-11-22")
    expect_runs(page, 10)
    page.get_by_label("Period").select_option("November 2026")
    expect_runs(page, 110, "job 109")
    page.get_by_role("link", name="prompt=a").first.click()
    expect_runs(page, 55, "job 108")
    page.get_by_role("button", name="Label or score").click()
    page.get_by_role("combobox", name="Label or score").select_option("quality")
    page.get_by_label("Value").fill("0.005")
    page.keyboard.press("Enter")
    expect_runs(page, 3, "job 4")
    page.get_by_label("Agent").select_option("veteran")  # its run is not among the newest 100
    expect_runs(page, 1, "job 0")
    for count in (3, 55, 110, 10):
        page.go_back()
        expect_runs(page, count)


def test_a_filter_that_is_refused_says_why_and_can_be_removed(go):
    page = go("runs?scope=jobs&where=promt=a", refusals=True)
    expect(page.get_by_role("alert")).to_contain_text("label or score named 'promt'")
    page.get_by_label("Remove promt=a").click()
    expect_runs(page, 260)


def test_back_from_row_251_finds_the_same_place(go):
    page = go("runs?scope=jobs")
    for shown in (200, 260):
        page.get_by_role("button", name="Show more").click()
        expect(page.locator("a.title")).to_have_count(shown)
    link = page.locator("a.title").nth(250)
    link.scroll_into_view_if_needed()
    place = link.bounding_box()
    link.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("job 9")
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box() == place
    page.keyboard.press("j")
    expect(page.locator(":focus")).to_have_text("job 8")


def test_a_search_follows_the_filters_and_says_when_they_hide_its_hits(go):
    page = go("runs?q=needle")
    names = page.locator(".hits h2")
    expect(names).to_have_text(["chatty", "job 5"])
    page.get_by_label("Status").select_option("error")
    expect(names).to_have_text(["job 5"])
    page.get_by_label("Status").select_option("crashed")
    expect(page.locator(".empty h2")).to_have_text("The filters hide every match")
    page.get_by_role("link", name="Search without the filters").click()
    page.get_by_role("link", name="All matches").click()
    expect(page.locator(".hit").nth(29)).to_contain_text("needle 2")
    page.get_by_role("searchbox").fill("no such words")
    expect(page.locator(".empty h2")).to_have_text("Nothing matches")
    page.keyboard.press("Escape")
    expect(page.locator("a.title")).to_have_count(100)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("no such words")


def test_a_prompt_that_no_model_answered_is_found_and_opens_marked(go, shared):
    place = {"run": 0x3000, "origin": "import", "kind": "agent"}
    turns = (
        span(n, "turn", n, n + 1, parent=1, data={"prompt": prompt}, **place)
        for n, prompt in ((2, "say hello"), (3, "now mind the zebra"))
    )
    write(shared, span(1, "talk", 0, 5, **place), *turns, scope="talk")
    page = go("runs?q=zebra")
    page.get_by_label("Kind").select_option("In prompts")
    page.locator(".hit", has_text="Turn 2").click()
    expect(page.locator(".detail mark")).to_have_text("zebra")


def test_letters_go_where_the_user_types(go):
    page = go("trends?scope=resumed")
    expect(page.locator(".stack").first).to_be_visible()
    page.keyboard.type("/the needle")  # t, d and r are shortcuts
    box = page.get_by_role("searchbox")
    expect(box).to_have_value("the needle")
    expect(page.locator(".hit")).to_have_count(1)
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    box.dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    page.keyboard.type(" broke\n")
    expect(page.locator(".hit:focus mark")).to_have_text("the needle broke")
    page.goto(f"{page.url.split('#')[0]}#/runs?scope=jobs&status=crashed")
    page.get_by_role("link", name="Clear the filters").press("Enter")
    expect(page.locator("a.title").first).to_be_visible()
    expect(page.locator("main")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(page.locator("a.title").first).to_be_focused()


def test_a_resumed_session_has_each_days_work_on_its_day(go):
    page = go("trends?scope=resumed&since=7d")
    day = to_datetime(T0 + RESUMED_AT * SECOND)
    expect(rows(page, "Time by day")).to_have_text([re.compile(f"^{day.day} .*30.0s$")])
    expect(rows(page, "Cost by day")).to_have_text([re.compile(rf"^{day.day} .*\$2.00$")])
    expect(page.get_by_role("img", name="Time by day").locator(".column")).to_have_count(8)
    expect(page.locator(".headline")).to_contain_text(re.compile(r"Cost\$2.00.*Time30.0s"))


def test_trends_lead_from_a_month_to_its_dearest_run(go):
    page = go("trends?scope=jobs&since=all&per=month")
    months = rows(page, "Cost by month")
    expect(months).to_have_text(["November 2026$61.05", "December 2026$278.25"])
    page.get_by_label("Period").select_option("November 2026")
    expect(rows(page, "Cost by run").first).to_contain_text(re.compile(r"job 109.*\$1.10"))
    page.get_by_label("Group the cost by").select_option("prompt")
    expect(rows(page, "Cost by prompt").first).to_have_text(re.compile(r"^b.*\$30.80"))
    page.get_by_role("img", name="Cost by month").locator(".stack").click()
    expect_runs(page, 110, "job 109")
    page.get_by_role("link", name="Trends").click()
    expect(page.locator(".headline")).to_contain_text("$61.05")


def test_groups_are_compared_as_on_the_command_line(go, shared, cli):
    page = go("trends?scope=jobs&since=2026-11-20&until=2026-11-24")
    page.get_by_label("Compare by").get_by_role("link", name="prompt").click()
    expect(page.locator(".conclusion")).to_have_text(["Higher in b than in a: quality"])
    printed = cli("compare", "--by=prompt", "--scope=jobs", "--until=2026-11-24", "--store", shared)
    shown = [row.split() for row in rows(page, "Differences").all_inner_texts()]
    assert len(shown) > 6
    assert shown == [line.split() for line in printed.stdout.splitlines()[1 : len(shown) + 1]]
    page.get_by_label("Baseline").select_option("b")
    expect(page.locator(".conclusion")).to_have_text(["Lower in a than in b: quality"])
    page.get_by_role("link", name="Open a typical run of each").click()
    expect(page).to_have_url(re.compile("#/compare/"))


def test_figures_are_rounded_as_on_the_command_line(go, shared, cli):
    write(
        shared,
        span(1, "halves", 0, 1.25, run=ROUNDED),
        call(2, ROUNDED, 0, 630_000),
        call(3, ROUNDED, 0, 1000, "own-model"),
        scope="rounded",
    )
    printed = cli("runs", "--scope=rounded", "--store", shared).stdout
    duration, cost = re.search(r"ok +(\S+) +\S+ +(\S+)", printed).groups()
    assert (duration, cost) == ("1.2s", "$1.57+")
    page = go("runs?scope=rounded")
    expect(rows(page, "Runs")).to_contain_text(cost + duration)
    page.get_by_role("link", name="Trends").click()
    page.get_by_role("link", name="Show all time").click()
    expect(rows(page, "Cost by day")).to_have_text([f"1 Dec 2026{cost}"])
    expect(page.locator(".headline")).to_contain_text(re.compile(r"\$1\.57\+.*Time1\.2s"))


def test_live_updates_leave_hits_tables_and_the_list_as_they_are(go, shared):
    hits, trends, runs = map(go, ("runs?q=needle", "trends?scope=chat&since=all", "runs"))
    hits.get_by_role("button", name="Show more (5 left)").click()
    trends.get_by_text("As a table").click()
    row = runs.locator(f"a[data-key='{run_id(0x1000 + 200)}']")
    row.focus()
    top = row.bounding_box()["y"]
    for page in (hits, trends, runs):
        expect(page.locator(".connection")).to_have_text("Live")
    newest = span(1, "newest", days_ago(1), days_ago(1) + 1, run=0x2000)
    write(shared, *chatter([32]), newest, scope="chat")
    expect(hits.locator(".hit").first).to_contain_text("needle 32")
    expect(hits.locator(".hits").first.locator(".hit")).to_have_count(10)
    expect(rows(trends, "Time by day")).to_have_count(2)
    expect(rows(trends, "Time by day").last).to_be_visible()
    expect(runs.locator("a.title").first).to_have_text("newest")
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_ages_advance(go, shared):
    start = (now() - T0) / SECOND - 3600
    write(shared, span(1, "aging", start, start + 1, run=0x3001), scope="aging")
    page = go("runs?scope=aging")
    page.clock.install()
    page.reload()
    expect(page.locator("td.started")).to_have_text("1h ago")
    page.clock.fast_forward("02:00:00")
    expect(page.locator("td.started")).to_have_text("3h ago")


def test_cleared_runs_go(go, shared):
    write(shared, span(1, "doomed", 0, 1, run=CLEARED), scope="doomed")
    page = go("runs?scope=doomed")
    expect(page.locator("a.title")).to_have_text("doomed")
    expect(page.locator(".connection")).to_have_text("Live")
    with afterlog.Store(shared) as store:
        store.clear("doomed")
    expect(page.locator(".empty h2")).to_have_text("No run fits")


def test_names_stay_readable_in_a_narrow_window(go):
    page = go("runs")
    home = page.url.split("#")[0]
    for path, name in {
        "runs?scope=resumed&sort=tokens&since=2020-01-01": "a.title",
        "runs?q=nightly": ".hits h2",
        "trends?compare=prompt&since=all": "[aria-label='Cost by run'] td.grow",
    }.items():
        page.goto(f"{home}#/{path}")
        expect(page.locator(name).first).to_be_visible()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        for width, least in ((960, 220), (390, 180)):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.locator(name).first.bounding_box()["width"] > least, (path, width)
            for part in page.locator(".top, main").all():
                assert part.evaluate("part => part.scrollWidth <= innerWidth"), (path, width)


def test_hostile_labels_stay_text(go, shared):
    key, data = "__proto__", {"run_labels": {"__proto__": MARKUP, "time_ms": "1", "idle_ms": "2"}}
    score = record("score", 2, HOSTILE, id="s", data={"name": "constructor", "value": 1})
    write(shared, span(1, "x", 0, 1, run=HOSTILE, data=data), call(2, HOSTILE, 0, 1), score)
    page = go("runs?scope=test")
    page.get_by_role("link", name=key).click()
    expect(page.locator(".filter-chip")).to_have_text(f"{key}={MARKUP}")
    expect_runs(page, 1, "x")
    page.goto(f"{page.url.split('#')[0]}#/trends?since=all&compare={key}&cost={key}")
    expect(rows(page, "Groups")).to_contain_text(MARKUP)
    expect(rows(page, f"Cost by {key}").last).to_contain_text(MARKUP)
    expect(page.locator("body :is(script, img), [role=alert]")).to_have_count(0)


def test_a_bookmark_works_after_a_restart_and_asks_for_a_renewed_token(visit, store_path):
    write(store_path, span(1, "kept", 0, 1))
    with serving() as first:
        page = visit(f"{first.url}#/runs/1a", refusals=True)
        expect(page.get_by_role("heading", level=1)).to_have_text("kept")
    expect(page.locator(".connection")).to_have_text("Offline")
    with serving():
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("kept")
    with serving("--new-token") as renewed:
        page.reload()
        page.get_by_label("Token").fill(renewed.url)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("kept")
        page.goto(first.url)  # an old link does not replace the token that works
        expect_runs(page, 1, "kept")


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
