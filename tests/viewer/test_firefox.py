"""A short pass over every page and an exported file, in Firefox.

It needs `firefox` and `geckodriver` on the PATH, as from conda-forge, and `pip install selenium`.
"""

import shutil

import pytest
from serving import serving
from support import span_id
from viewer import scenes, sessions

pytestmark = pytest.mark.external


class Firefox:
    """Each method waits for what it names, and fails if that never shows."""

    def __init__(self, driver):
        from selenium.common import WebDriverException
        from selenium.webdriver.support.wait import WebDriverWait

        self.driver = driver
        self.until = WebDriverWait(driver, 20, 0.1, [WebDriverException]).until

    def sees(self, selector, text=""):
        def first_shown(driver):
            elements = driver.find_elements("css selector", selector)
            return next((e for e in elements if e.is_displayed() and text in e.text), None)

        return self.until(first_shown, f"no {selector} with {text!r} at {self.driver.current_url}")

    def click(self, selector, text=""):
        self.until(lambda _: self.sees(selector, text).click() or True)

    def press(self, keys):
        self.driver.switch_to.active_element.send_keys(keys)


@pytest.fixture
def firefox(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("there is no firefox or no geckodriver on PATH")
    options = webdriver.FirefoxOptions()
    options.enable_bidi = True
    for argument in ("-headless", "--width=1400", "--height=900"):
        options.add_argument(argument)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with webdriver.Firefox(options, service) as driver:
        errors = []
        driver.script.add_javascript_error_handler(errors.append)
        yield Firefox(driver)
        assert [error.text for error in errors] == []


def test_the_lists_and_a_programs_run(firefox, store_path):
    scenes.write_all(store_path)
    pages = {
        "runs": ("tbody tr", "fix the basket"),
        "runs?q=cookie": ("mark", "cookie"),
        "trends?since=2026-12-01&until=2026-12-31": (".plot .stack", ""),
        f"runs/1a?span={span_id(3)}": (".detail img", ""),
        "runs/1a?tab=attempts&a=1&b=3": ("ins", "Mind the layout."),
        "runs/1a?tab=report": ("table", "timeout"),
        "compare/1a/2a": ("[role=treeitem]", "lint"),
        f"runs/4a?span={span_id(2)}": (".detail", scenes.MARKUP),
        "runs/5a": ("[role=treeitem]", "step 0"),
    }
    with serving() as served:
        firefox.driver.get(served.url)
        firefox.sees(".connection", "Live")
        for path, (selector, text) in pages.items():
            firefox.driver.get(f"{served.origin}/#/{path}")
            firefox.sees(selector, text)
            assert not firefox.driver.find_elements("css selector", ".error-banner"), path
        firefox.press("\ue010")  # End
        firefox.sees("[role=treeitem][aria-selected=true]", "step 1999")
        assert firefox.driver.execute_script("return window.pwned") is None


def read_the_fix(firefox):
    firefox.sees(".markdown td", "29.97")
    firefox.click(".outline-row", "cart.py")
    firefox.sees(".edit ins [data-token]", "return")
    firefox.click("[data-entry=agent] summary")
    firefox.click("summary", "Its own messages")
    firefox.click("summary", "Grep")
    firefox.sees(".call-body", "src/checkout.py")
    firefox.click(".call-body .call-body .call-body .step-link a")
    firefox.sees("[role=treeitem][aria-selected=true]", "Grep")
    firefox.click(".tabs a", "Context")
    firefox.sees(".window-plot path")
    firefox.click(".tabs a", "Conversation")
    firefox.sees(".call-body", "src/checkout.py")


def test_a_session_and_its_exported_file(firefox, store, tmp_path):
    run = sessions.save_fix(store, tmp_path)
    with serving() as served:
        firefox.driver.get(f"{served.url}#/runs/{run}")
        read_the_fix(firefox)
        firefox.click(".actions button")
        firefox.click("dialog button", "Save")
        file = tmp_path / f"afterlog-{run[:8]}.html"
        firefox.until(lambda _: file.read_text().endswith("</html>\n") if file.exists() else False)
        firefox.driver.get(file.as_uri())
    read_the_fix(firefox)


def test_a_live_session_is_followed_at_its_end(firefox, store):
    session = sessions.long_session("live", 40)
    store.import_files(session.save())

    def is_in_sight(text):
        top = firefox.sees(".markdown p", text).rect["y"]
        return 0 < top < firefox.driver.execute_script("return innerHeight")

    with serving() as served:
        firefox.driver.get(f"{served.url}#/runs/{store.run().id}")
        firefox.sees(".connection", "Live")
        firefox.click(".to-end")
        firefox.until(lambda _: is_in_sight("Answer 40."))
        store.import_files(sessions.add_turn(session, 41).save())
        firefox.until(lambda _: is_in_sight("Answer 41."))
