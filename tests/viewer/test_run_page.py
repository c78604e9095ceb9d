"""A run's page and Compare, driven as a person would. The tests share one server and store."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect
from support import AFTERLOG, record, run_id, span, span_id, write
from viewer import scenes
from viewer.conftest import clean_environment
from viewer.test_pages import row, selected

import afterlog
from afterlog.model.records import Usage
from afterlog.model.values import Binary
from afterlog.web.standalone import standalone

WORK, DIED, ASKED, ASKED_AGAIN, VALUES, GROWING = range(10, 16)
REPLAY = 9
LONG_LIST = [{"id": 2**60 + n, "name": f'row "{n}"'} for n in range(40_000)]


def work():
    """A session with a sub-agent, a failed check, a commit, labels and a score."""

    def step(number, name, parent, kind, start=None, usage=None, **data):
        at = number if start is None else start
        fields = {"kind": kind, "data": data, "usage": usage, "run": WORK}
        return span(number, name, at, at + 1 + 9 * (number in (4, 5)), parent=parent, **fields)

    def event(type, **data):
        return record(type, 20, WORK, span=1, data=data)

    call = {"model": "gpt-4o", "usage": Usage(100_000, 0)}
    told = [{"role": "tool", "content": "x" * 100 + " the café is closed"}]
    top = {"cwd": "/srv/shop", "branch": "fix-tax", "run_labels": {"team": "billing"}}
    return [
        span(1, "mend src/tax/rates.py", 0, 30, kind="agent", data=top, run=WORK),
        step(2, "Read", 1, "tool", input={"path": "/srv/shop/src/tax/rates.py"}, output="VAT = 20"),
        step(3, "chat", 1, "model", output="I will ask a helper.", **call),
        step(4, "Task", 1, "tool", input={"prompt": "Find the tax office."}),
        step(5, "explorer", 4, "agent", start=4),
        step(6, "fetch", 5, "tool", input={"url": "/a"}, output=told[0]["content"]),
        step(7, "chat", 5, "model", input=told, output="It is on Mill Lane.", **call),
        step(16, "Bash", 1, "tool", command="pytest | tail", output="1 failed in 0.1s"),
        step(17, "Bash", 1, "tool", command="pytest -q", output="9 passed in 0.1s"),
        span(18, "Bash", 18, 19, parent=1, run=WORK, kind="tool", status="error",
             error="zsh: command not found: python", data={"command": "python x.py"}),
        step(19, "chat", 1, "model", model="gpt-4o"),
        event("git.commit", id="abc1234def", subject="Mend the rate"),
        event("git.pull_request", url="https://example.com/pull/7", number=7),
        event("git.pull_request", url="javascript:alert(1)"),
        event("score", name="helpful", value=0.75),
    ]  # fmt: skip


def died():
    fatal = {"run": DIED, "status": "error", "error": "KeyError: 'price'"}
    return [
        span(1, "sync", 0, 9, **fatal),
        span(2, "fetch", 1, 2, parent=1, run=DIED, status="error", error="TimeoutError: slow"),
        span(3, "parse", 3, 9, parent=1, **fatal),
    ]


def asked(run, city, length):
    """Two calls of a program, with a tool call between them that only their messages show."""
    system = "Be careful. " * 80 + f"Answer in {length} words. " + "Never guess. " * 80
    request = {"type": "tool_use", "id": "t1", "name": "weather", "input": {"city": city}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": f"Rain in {city} all day."}
    first = [{"role": "system", "content": system}, {"role": "user", "content": "What to wear?"}]
    reply = [{"role": "assistant", "content": [request]}]
    second = [*first, *reply, {"role": "user", "content": [result]}]
    sent = {"model": "gpt-4o", "api": "messages", "server": "api.example.com"}
    sent["tools"] = [{"name": "weather", "description": "Gives a forecast."}]
    place = {"parent": 1, "kind": "model", "run": run}
    return [
        span(1, "dress", 0, 9, run=run),
        span(2, "chat", 0, 1, data=sent | {"input": first, "output": reply}, **place),
        span(3, "chat", 3, 4, data=sent | {"input": second, "output": "A coat."}, **place),
    ]


def values():
    place = {"parent": 1, "kind": "tool", "run": VALUES}
    items = [{"title": f"item {n}" if n != 81 else "a rare \x1b[1mbird"} for n in range(1, 121)]
    raw = {"output": Binary("Grüße, as bytes".encode()), "blob": Binary(range(256))}
    return [
        span(1, "values", 0, 9, run=VALUES),
        span(2, "list", 1, 2, data={"input": "no rare birds?", "output": items}, **place),
        span(3, "count the zebras", 2, 3, **place),
        span(4, "cat", 3, 4, data=raw, **place),
        span(5, "query", 4, 5, data={"output": LONG_LIST}, **place),
    ]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    path = tmp_path_factory.mktemp("run-page") / "store"
    pair = *asked(ASKED, "Oslo", "five"), *asked(ASKED_AGAIN, "Bergen", "ten")
    write(path, *scenes.fix(), *work(), *died(), *pair, *values())
    return path


@pytest.fixture
def exported(shared, visit, tmp_path):
    def open_file(run):
        with afterlog.Store(shared) as store:
            (file := tmp_path / "run.html").write_bytes(standalone(store, run_id(run)))
        return visit(file.as_uri())

    return open_file


def address(run, span=None):
    return f"runs/{run_id(run)}" + (f"?span={span_id(span)}" if span else "")


def section(page, title):
    return page.locator(f".detail section[data-key='{title}']")


def saved(page, label):
    with page.expect_download() as download:
        page.get_by_label(f"Download {label}").click()
    return download.value.path().read_bytes()


def test_a_failed_run_opens_at_the_error_that_ended_it(go):
    page = go(address(DIED))
    expect(selected(page)).to_contain_text("parse")
    expect(page.locator(".detail .outcome")).to_have_text("KeyError: 'price'")


def test_the_heading_and_the_report_give_what_the_command_line_gives(go):
    page = go(address(WORK, 18))
    expect(page.locator(".more-facts > div")).to_have_text([
        "helpful0.75", "branchfix-tax", "commitabc1234", "pull requests#7javascript:alert(1)",
        "teambilling", "the cost is a lower bound1 call without usage",
    ])  # fmt: skip
    expect(page.locator(".more-facts [target]")).to_have_attribute("href", re.compile("pull/7$"))
    expect(page.locator(".run-head .figures")).to_contain_text("$0.50+")
    expect(page.locator(".detail .advice")).to_contain_text("Install python")
    expect(page.get_by_role("treeitem").filter(has_text="pytest -q")).to_contain_text("passed")
    page.locator(".run-head .figures").get_by_role("link", name="1").click()
    expect(page.get_by_role("table", name="Failures")).to_contain_text("Install python")
    checks = page.get_by_role("table", name="Checks").locator("tbody tr")
    expect(checks).to_have_text([re.compile("^passed.*9 passed"), re.compile("^failed.*1 failed")])
    checks.last.get_by_role("link").press("Enter")
    expect(selected(page)).to_contain_text("pytest | tail")
    expect(page.get_by_role("tree")).to_be_focused()


def test_a_sub_agent_shows_its_task_answer_and_cost(go):
    page = go(address(WORK))
    for name in ("explorer", "Task"):
        row(page, name).click()
        expect(page.locator(".detail h2")).to_have_text(name)
        expect(section(page, "Task")).to_contain_text("Find the tax office.")
        expect(section(page, "Answer")).to_contain_text("It is on Mill Lane.")
        expect(page.locator(".detail .facts")).to_contain_text("Cost$0.25")


def test_a_captured_call_and_the_tool_step_that_its_messages_show(go):
    page = go(address(ASKED, 2))
    expect(page.locator(".detail .facts")).to_contain_text("messages · api.example.com")
    section(page, "Tools offered").get_by_text("weather").first.click()
    expect(page.get_by_text("Gives a forecast.")).to_be_visible()
    row(page, "weather").click()
    expect(page.locator(".detail .facts")).to_contain_text("2.0s until the next model call")
    expect(section(page, "Output")).to_contain_text("Rain in Oslo")
    expect(section(page, "Data")).to_have_count(0)


def test_a_replayed_call_leads_to_the_recorded_one(go, shared):
    def call(number, recorded, **fields):
        data = {"model": "gpt-4o", "replay_of": recorded}
        return span(
            number, "chat", number, 4, parent=1, run=REPLAY, kind="model", data=data, **fields
        )

    top = span(1, "again", 0, 5, run=REPLAY, data={"run_labels": {"replay_of": run_id(ASKED)}})
    refused = call(3, run_id(ASKED), status="error", error="replay_mismatch")
    write(shared, top, call(2, span_id(3), usage=Usage(9, 9)), refused)
    page = go(address(REPLAY, 3))
    expect(page.locator(".detail .facts")).to_contain_text("refused")
    row(page, "replayed").click()
    expect(page.locator(".detail .facts")).to_contain_text("Costnothing")
    page.get_by_role("link", name="the recorded call").click()
    expect(selected(page)).to_contain_text("A coat.")
    page.go_back()
    page.get_by_role("link", name="compare with it").click()
    expect(page.locator(".run-card h2")).to_have_text(["Adress", "Bagain"])


@pytest.mark.parametrize("is_exported", [False, True])
def test_the_filter_finds_paths_and_results_and_escape_clears_it(go, exported, is_exported):
    page = exported(WORK) if is_exported else go(address(WORK))
    box, rows = page.get_by_label("Filter spans"), page.get_by_role("treeitem")
    expect(rows).to_have_count(15)
    page.get_by_role("button", name="Fold all").click()
    for text, name in [("/srv/shop/src/tax", "Read"), ("café is", "fetch"), ("rates.py", "Read")]:
        box.fill(text)
        box.press("Enter")
        expect(selected(page).locator(".name")).to_have_text(name)
        expect(page.locator(".detail mark")).to_have_text(text)
        expect(box).to_be_focused()
    box.press("Escape")
    expect(box).to_have_value("")
    expect(rows).to_have_count(12)  # the sub-agent is folded again
    expect(page.get_by_role("tree")).to_be_focused()


def test_the_filter_steps_through_matches_and_gives_way_to_a_link(go):
    page = go(address(WORK))
    box = page.get_by_label("Filter spans")
    box.fill("CAFE")
    expect(page.locator(".row .name")).to_have_text(
        [re.compile("mend"), "Task", "explorer", "fetch"]
    )
    expect(row(page, "fetch").locator("mark")).to_have_text("café")
    box.fill("pytest")
    for key, command in [("Enter", "| tail"), ("Enter", "-q"), ("Shift+Enter", "| tail")]:
        box.press(key)
        expect(selected(page)).to_contain_text(command)
    box.dispatch_event("keydown", {"key": "Escape", "isComposing": True})
    expect(box).to_have_value("pytest")
    box.fill("no such words")
    expect(page.get_by_text("No span fits the filter.")).to_be_visible()
    page.goto(page.url.split("#")[0] + f"#/{address(WORK, 2)}")
    expect(selected(page)).to_contain_text("Read")
    expect(box).to_have_value("")


def test_a_search_hit_opens_at_its_match(go):
    page = go("runs?q=rare bird")
    page.locator(".hit", has_text="output[80]").click()
    expect(section(page, "Output").locator("mark")).to_have_text("rare bird")
    expect(section(page, "Output").locator("mark")).to_be_in_viewport()
    page.goto(page.url.split("#")[0] + "#/runs?q=zebra")
    page.locator(".hit", has_text="zebras").click()
    expect(page.locator(".detail h2 mark")).to_have_text("zebra")


def test_bytes_that_are_text_and_a_long_list_can_be_read_and_saved(go):
    page = go(address(VALUES, 4))
    expect(section(page, "Output").locator("pre")).to_have_text("Grüße, as bytes")
    assert saved(page, "bytes.txt") == "Grüße, as bytes".encode()
    assert saved(page, "bytes.bin") == bytes(range(256))
    row(page, "query").click()
    expect(section(page, "Output")).to_contain_text("40,000 items")
    assert json.loads(saved(page, "list.json")) == LONG_LIST
    page.get_by_label("Filter spans").fill('row "39998"')
    page.keyboard.press("Enter")
    expect(page.locator(".detail mark")).to_be_in_viewport()


def test_attempts_of_a_wrapped_command_are_those_that_report_lists(go, shared):
    def run_afterlog(*words):
        variables = clean_environment(shared.parent) | {"AFTERLOG_DIR": str(shared)}
        variables["AFTERLOG_SCOPE"] = "film"
        return subprocess.run([AFTERLOG, *words], env=variables, capture_output=True, check=True)

    for size, findings in [(10, ["small", "pale"]), (12, ["small"]), (24, [])]:
        script = f'echo "font size {size}"; echo "$0" >> "$AFTERLOG_NOTES"'
        note = json.dumps({"findings": findings})
        run_afterlog("run", "--name", "render", "--", "sh", "-c", script, note)
    (series,) = json.loads(run_afterlog("report", "--scope", "film", "--json").stdout)["series"]
    page = go(f"runs/{series['attempts'][2]['run']}")
    page.get_by_role("link", name="What changed?").click()
    expect(page.locator(".attempt-list td.tags")).to_have_text(
        ["newsmallnewpale", "stillsmallfixedpale", "cleanfixedsmall"]
    )
    links = page.locator(".attempt-list a").evaluate_all("links => links.map(link => link.hash)")
    assert links == [f"#/runs/{a['run']}?span={a['span']}" for a in series["attempts"]]
    expect(page.locator("[data-key=answer] mark")).to_have_text(["12", "24"])
    page.get_by_label("Attempt 3 on the left").check()
    expect(page.get_by_text("Attempt 3 is on both sides.")).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.locator("[data-key=answer] mark")).to_have_text(["10", "24"])
    expect(page.get_by_label("Attempt 1 on the left")).to_be_focused()


def test_an_exported_file_compares_attempts(exported):
    page = exported(scenes.FIX)
    page.get_by_role("link", name="Attempts").click()
    page.get_by_label("Attempt 3 on the right").check()
    expect(page.locator(".sides img")).to_have_js_property("naturalWidth", 120)
    expect(page.locator("[data-key='brief.md'] mark")).to_have_text(["euros", "pounds"])


def test_compare_marks_the_changed_words(go):
    page = go(f"compare/{run_id(ASKED)}/{run_id(ASKED_AGAIN)}")
    changes = page.get_by_role("complementary", name="Changes")
    expect(changes.locator("del")).to_have_text(["five", "Oslo"])
    expect(changes.locator("ins")).to_have_text(["ten", "Bergen"])
    changes.get_by_role("button", name="Show all changes, in full").click()
    changes.get_by_role("button", name="unchanged characters").last.click()
    assert changes.text_content().count("Never guess.") == 80
    expect(changes).to_be_focused()
    page.keyboard.press("n")
    expect(changes.locator("h3")).to_have_text(["input.city", "output"])
    expect(changes.locator("pre")).to_have_text(["OsloBergen", "Rain in OsloBergen all day."])


def test_compare_shows_the_scores_and_labels_that_tell_two_runs_apart(go):
    page = go(f"compare/{run_id(ASKED)}/{run_id(WORK)}")
    expect(page.locator(".run-card .more-facts dt")).to_have_text(["helpful", "branch", "team"])
    page.get_by_role("link", name="billing").click()
    expect(page.locator("a.title")).to_have_text(["mend src/tax/rates.py"])


def test_a_live_update_keeps_an_open_table_and_the_filter(go, shared):
    def tool(number):
        data = {"output": "x" * 100 + f" needle {number % 2}"}
        return span(number, f"tool {number}", 0, 1, parent=1, run=GROWING, kind="tool", data=data)

    write(shared, span(1, "growing", 0, None, run=GROWING), *map(tool, range(2, 16)))
    page = go(address(GROWING) + "?tab=report")
    verbs = page.locator(".card", has=page.get_by_role("heading", name="By verb or tool"))
    verbs.get_by_role("button", name="Show all").click()
    write(shared, tool(16))
    expect(verbs.locator("tbody tr", has_text="tool")).to_have_count(15)
    expect(verbs.get_by_role("button", name="Show fewer")).to_be_focused()
    page.get_by_role("link", name="Timeline").click()
    page.get_by_label("Filter spans").fill("needle 1")
    expect(page.locator(".toolbar .count")).to_have_text("7")
    write(shared, tool(17))
    expect(page.locator(".toolbar .count")).to_have_text("8")
    expect(page.get_by_label("Filter spans")).to_be_focused()


def test_narrow_windows_show_names_findings_and_the_detail(go):
    is_cut = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
    page = go(address(WORK))
    home = page.url.split("#")[0]
    for width in (960, 390):
        page.set_viewport_size({"width": width, "height": 800})
        for path, name in [(address(WORK), "explorer"), (f"compare/1a/{run_id(WORK)}", "verify")]:
            page.goto(f"{home}#/{path}")
            row(page, name).click()
            expect(page.locator(".detail:visible .facts")).to_be_in_viewport(ratio=1)
            expect(selected(page)).to_be_in_viewport()
            assert page.locator(".row:not([aria-level='1']) .name").evaluate_all(is_cut) == 0
        page.goto(f"{home}#/runs/1a?tab=attempts")
        expect(page.locator(".diff").first).to_be_visible()
        edges = "nodes => nodes.map(node => node.getBoundingClientRect().right)"
        assert max(page.locator(".attempts :is(.tag, code)").evaluate_all(edges)) < width
