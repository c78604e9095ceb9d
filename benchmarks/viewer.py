"""Time loading and scrolling a run of 50,000 spans in the viewer, in Chromium.

With a home folder as its argument, it also times the longest of the sessions there.
"""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import AFTERLOG, heading, row, sandbox
from playwright.sync_api import Browser, Page, sync_playwright

import afterlog
from afterlog.model.rows import Run

SPANS = 50_000
ROUNDS = 5
IDLE_SECONDS = 5
OFFLINE_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
# Milliseconds from the start of the navigation to the frame after the one that has the first
# rows, all the rows, and the time split.
LOAD_TIMES_SCRIPT = """
const when = (isDrawn) => new Promise((resolve) => {
  const done = () => resolve(performance.now());
  const poll = () => requestAnimationFrame(isDrawn() ? done : poll);
  poll();
});
const find = (selector) => document.querySelector(selector);
const rows = () => parseFloat(find(".tree-rows")?.style.height) / find(".row")?.offsetHeight;
window.load_times = Promise.all([
  when(() => find("[role=treeitem] .bar")),
  when(() => rows() > SPANS),
  when(() => find(".split-bar")),
]);
"""
FRAME_TIMES_SCRIPT = """async (action) => {
  const tree = document.querySelector("[role=tree]");
  const wheel = (n) => ({ ctrlKey: true, deltaY: n % 60 < 30 ? -20 : 20, bubbles: true });
  const act = {
    scroll: () => (tree.scrollTop += 100),
    jump: (n) => (tree.scrollTop = (n * 104729) % tree.scrollHeight),
    zoom: (n) => tree.dispatchEvent(new WheelEvent("wheel", wheel(n))),
  }[action];
  const times = [];
  for (let n = 0; n <= 240; n++) times.push(await new Promise(requestAnimationFrame)), act(n);
  return times.slice(1).map((time, n) => time - times[n]);
}"""
# Milliseconds from following a link to the frame after the one that has the element.
CLICK_SCRIPT = """([address, selector]) => new Promise((resolve) => {
  const began = performance.now();
  const done = () => resolve(performance.now() - began);
  const poll = () => requestAnimationFrame(document.querySelector(selector) ? done : poll);
  location.hash = address;
  poll();
})"""
TABS = {"conversation": ".entry", "context": ".window-plot"}
ACTIONS = {
    "scroll": "scrolling 100 px a frame",
    "jump": "jumping to new rows each frame",
    "zoom": "zooming",
}


def record(spans: int) -> str:
    """Record a run with model calls, tool calls, waits and a few failures; return its id."""
    with afterlog.span("a long session", kind="agent") as root:
        for turn in range(spans // 10):
            with afterlog.span("turn", prompt=f"Look into ticket {turn}"):
                for step in range(4):
                    with afterlog.span("chat", kind="model", model="gpt-5-mini") as call:
                        call.set(output=f"I will read part {step} of the module for {turn}.")
                        call.usage(input=900 + turn, output=60, cache_read=20_000)
                    with afterlog.span("read", kind="tool", path=f"src/{turn}/{step}.py") as tool:
                        if (turn + step) % 97 == 0:
                            tool.fail("No such file or directory")
                with afterlog.wait("rate limit"):
                    pass
    return root.run


@contextmanager
def serving() -> Iterator[str]:
    command = [AFTERLOG, "serve", "--port", "0", "--no-open"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextmanager
def open_run(browser: Browser, run: str, spans: int) -> Iterator[tuple[Page, list[float]]]:
    """Open a run in a new browser profile on a new server; yield the page and its load times."""
    with serving() as url, browser.new_context(viewport={"width": 1440, "height": 900}) as profile:
        page = profile.new_page()
        page.add_init_script(LOAD_TIMES_SCRIPT.replace("SPANS", str(spans)))
        page.goto(f"{url}#/runs/{run}")
        yield page, page.evaluate("load_times")


def idle_ms(page: Page) -> float:
    """Leave the page alone for a while, and return the CPU time that its main thread took."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def cpu_seconds() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    page.wait_for_timeout(1000)  # for the last frames to be drawn
    before = cpu_seconds()
    page.wait_for_timeout(IDLE_SECONDS * 1000)
    return (cpu_seconds() - before) * 1000


def time_tabs(browser: Browser, label: str, run: str) -> None:
    """Time going from the list to a run's Conversation, and on to its Context, on a new server."""
    times: dict[str, list[float]] = {tab: [] for tab in TABS}
    for _ in range(ROUNDS):
        with serving() as url, browser.new_page(viewport={"width": 1440, "height": 900}) as page:
            page.goto(url)
            page.wait_for_selector("tbody tr")
            for tab, selector in TABS.items():
                times[tab].append(
                    page.evaluate(CLICK_SCRIPT, [f"#/runs/{run}?tab={tab}", selector])
                )
    for tab, measured in times.items():
        row(f"{label}: the {tab} is on screen", f"{statistics.median(measured):,.0f} ms")


def import_longest(home: Path) -> Run:
    """Import the sessions under a folder, and return the one with the most spans."""
    subprocess.run([AFTERLOG, "import", home], check=True, capture_output=True)
    with afterlog.Store() as store:
        return max(store.runs(), key=lambda run: run.spans)


def main() -> None:
    homes = [Path(word).resolve() for word in sys.argv[1:]]
    with sandbox() as folder, sync_playwright() as playwright:
        sessions = list(map(import_longest, homes))
        runs = {200: record(200), SPANS: record(SPANS)}
        subprocess.run([AFTERLOG, "runs"], check=True, capture_output=True)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS
        )
        heading(f"The viewer in Chromium {browser.version.split('.')[0]}, with no GPU")
        for spans, run in runs.items():
            times = []
            for _ in range(ROUNDS):
                with open_run(browser, run, spans) as (_, load_times):
                    times.append(load_times)
            top, rows, whole = map(statistics.median, zip(*times, strict=True))
            row(f"{spans:,} spans: the waterfall is on screen", f"{top:,.0f} ms")
            row(f"{spans:,} spans: it has all its rows", f"{rows:,.0f} ms")
            row(f"{spans:,} spans: the symptoms and the time split are there", f"{whole:,.0f} ms")
        with open_run(browser, runs[SPANS], SPANS) as (page, _):
            for action, description in ACTIONS.items():
                frames = page.evaluate(FRAME_TIMES_SCRIPT, action)
                p50, p95 = statistics.median(frames), statistics.quantiles(frames, n=20)[-1]
                figures = f"{p50:.1f} / {p95:.1f} / {max(frames):.1f} ms"
                row(f"Frame time {description}, median / p95 / worst", figures)
            row(f"The page's CPU time in {IDLE_SECONDS} idle seconds", f"{idle_ms(page):.0f} ms")
        time_tabs(browser, f"{SPANS:,} spans", runs[SPANS])
        for session in sessions:
            time_tabs(browser, f"The longest session, of {session.spans:,} spans", session.id)
        file, started = folder / "run.html", time.perf_counter()
        export = [AFTERLOG, "export", runs[SPANS], "--format", "html", "-o", str(file)]
        subprocess.run(export, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        row(
            f"Export {SPANS:,} spans as HTML",
            f"{seconds:.1f} s, {file.stat().st_size / 1e6:.0f} MB",
        )


if __name__ == "__main__":
    main()
