"""What the `afterlog_run` fixture gives a test: its own run, and the assertions of `check`."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from afterlog import Recorder
from afterlog.model.errors import AfterlogError
from afterlog.model.trace import Trace
from afterlog.operations.store import Store
from afterlog.recording.context import CURRENT
from afterlog.render.check import check
from afterlog.render.show import show
from afterlog.render.text import plain_text

Selector = str | Mapping[str, Any]
"""A glob for a span's name or an event's type, or the keys of a selector in `afterlog.toml`."""

# Whatever ties the test to a recording of pytest itself, or switches recording off.
_OUTER = ("AFTERLOG", "AFTERLOG_NOTES", "TRACEPARENT")


class Recording:
    """A test's run. An assertion fails if there is nothing for it to check."""

    def __init__(self, store: Store, run: str | None) -> None:
        self.store = store
        self.recorder = Recorder(store.path)
        """For code that takes a recorder. It writes to the same run."""
        self._run = run

    @property
    def trace(self) -> Trace:
        """The run so far, with its values whole."""
        return self.store.trace(self._run, content=True)

    def assert_follows(self, *, after: Selector, must_follow: Selector) -> None:
        __tracebackhide__ = True
        self.check({"after": after, "must_follow": must_follow})

    def assert_precedes(self, *, before: Selector, must_precede: Selector) -> None:
        __tracebackhide__ = True
        self.check({"before": before, "must_precede": must_precede})

    def assert_never(self, selector: Selector) -> None:
        __tracebackhide__ = True
        self.check({"never": selector})

    def assert_count(
        self, selector: Selector, *, min: int | None = None, max: int | None = None
    ) -> None:
        __tracebackhide__ = True
        self.check({"count": selector, "min": min, "max": max})

    def assert_within(
        self,
        *,
        time: str | float | None = None,
        wait: str | float | None = None,
        cost: float | None = None,
    ) -> None:
        """Times are seconds or text such as `2m`, `wait` may be `30%`, and `cost` is in dollars."""
        __tracebackhide__ = True
        self.check({"max_time": time, "max_wait": wait, "max_cost": cost})

    def assert_no_symptoms(self, *symptoms: str) -> None:
        """None of these symptoms, or with no arguments, none at all."""
        __tracebackhide__ = True
        self.check({"no_symptoms": symptoms or True})

    def check(self, *rules: Mapping[str, Any]) -> None:
        """Hold the run against rules with the keys of `[[check]]`, or else `afterlog.toml`'s."""
        __tracebackhide__ = True
        if not self._recorded():
            raise AssertionError("The test has recorded nothing, so there is nothing to check.")
        checked = self.store.check(self._run, rules=rules or None)
        if not checked.passed:
            verdicts = [replace(v, command=self._here(v.command)) for v in checked.verdicts]
            raise AssertionError(plain_text(check(replace(checked, verdicts=verdicts))))

    def tree(self) -> str:
        """The run as `afterlog show` prints it, and the command to look closer."""
        if not self._recorded():
            return "The test recorded nothing."
        width = shutil.get_terminal_size().columns
        try:
            trace = self.store.trace(self._run)
            text = plain_text(show(trace, width=width, catalog=self.store.catalog), width)
        except AfterlogError as error:  # such as a mistake in afterlog.toml
            return str(error)
        return f"{text}\n\n$ {self._here('afterlog show')}"

    def _here(self, command: str) -> str:
        return f"{command} --store {shlex.quote(str(self.store.path))}"

    def _recorded(self) -> bool:
        return bool(self.store.scopes())


@contextmanager
def record(path: Path, name: str) -> Iterator[Recording]:
    """No span is opened around the test: the run can then finish while the test still asserts."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in _OUTER:
            patch.delenv(variable, raising=False)
        patch.setenv("AFTERLOG_DIR", str(path))
        patch.setenv("AFTERLOG_RUN", name)
        token = CURRENT.set(None)
        try:
            with Store(path) as store:
                yield Recording(store, store.settings.run)
        finally:
            CURRENT.reset(token)
