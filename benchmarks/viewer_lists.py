"""Time the viewer's Runs, Search and Trends in Chromium, on many labelled runs.

    python benchmarks/viewer_lists.py [STORE]

With STORE, a copy of that store is used instead.
"""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import labels
from harness import AFTERLOG, heading, row, sandbox
from playwright.sync_api import Browser, sync_playwright
from viewer import OFFLINE_FLAGS, serving

RUNS = 50_000
ROUNDS = 3
# Each address, and the element that shows that its answer is on screen.
PAGES = {
    "Runs": ("runs", "a.title"),
    "Runs by cost": ("runs?sort=cost", "a.title"),
    "Runs by failed tool calls": ("runs?sort=tool_errors", "a.title"),
    "Search for `timeout`": ("runs?q=timeout", ".hit"),
    "Trends: cost": ("trends?since=all", "[aria-label^='Cost by'].plot"),
    "Trends: every card": ("trends?since=all", ".trends:has(.plot):not(:has([aria-busy=true]))"),
    "Trends: groups compared": ("trends?since=all&compare=model", ".group-notes"),
}
APPEARS_SCRIPT = """(selector) => new Promise((resolve) => {
  const poll = () => document.querySelector(selector) ? resolve(performance.now())
                                                      : requestAnimationFrame(poll);
  poll();
})"""


def load_ms(browser: Browser, path: str, selector: str) -> float:
    """Open a page in a new browser profile on a new server, and return how long it took."""
    with serving() as url, browser.new_context(viewport={"width": 1440, "height": 900}) as profile:
        page = profile.new_page()
        page.goto(f"{url}#/{path}")
        return page.evaluate(APPEARS_SCRIPT, selector)


def main() -> None:
    given = [Path(argument).resolve() for argument in sys.argv[1:]]
    with sandbox(), sync_playwright() as playwright:
        store = Path(os.environ["AFTERLOG_DIR"])
        if given:
            shutil.copytree(given[0], store)
        else:
            labels.build(store, RUNS)
        subprocess.run([AFTERLOG, "runs"], check=True, capture_output=True)
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=OFFLINE_FLAGS
        )
        heading(f"The viewer's lists, on {given[0].name if given else f'{RUNS:,} runs'}")
        for name, page in PAGES.items():
            first, *later = (load_ms(browser, *page) for _ in range(1 + ROUNDS))
            row(f"{name}, first time / later", f"{first:,.0f} / {statistics.median(later):,.0f} ms")


if __name__ == "__main__":
    main()
