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
_INHERITED_VARIABLES = ("AFTERLOG", "AFTERLOG_NOTES", "TRACEPARENT")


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
        """Assert that each match of `after` is followed by a match of `must_follow`."""
        __tracebackhide__ = True
        self.check({"after": after, "must_follow": must_follow})

    def assert_precedes(self, *, before: Selector, must_precede: Selector) -> None:
        """Assert that a match of `must_precede` comes before each match of `before`."""
        __tracebackhide__ = True
        self.check({"before": before, "must_precede": must_precede})

    def assert_never(self, selector: Selector) -> None:
        """Assert that no span or event matches."""
        __tracebackhide__ = True
        self.check({"never": selector})

    def assert_count(
        self, selector: Selector, *, min: int | None = None, max: int | None = None
    ) -> None:
        """Assert that at least `min` and at most `max` spans or events match."""
        __tracebackhide__ = True
        self.check({"count": selector, "min": min, "max": max})

    def assert_within(
        self,
        *,
        time: str | float | None = None,
        wait: str | float | None = None,
        cost: float | None = None,
    ) -> None:
        """Assert that the run stayed within some limits.

        Args:
            time: The most wall time, as seconds or as text such as `2m`.
            wait: The most waiting, in the same way or as a share such as `30%`.
            cost: The most that its model calls cost, in US dollars.
        """
        __tracebackhide__ = True
        self.check({"max_time": time, "max_wait": wait, "max_cost": cost})

    def assert_no_symptoms(self, *symptoms: str) -> None:
        """Assert that the run has none of these symptoms or, with no arguments, none at all."""
        __tracebackhide__ = True
        self.check({"no_symptoms": symptoms or True})

    def check(self, *rules: Mapping[str, Any]) -> None:
        """Assert that the run keeps some rules. Raise AssertionError if not, or if it is empty.

        Args:
            rules: Mappings with the keys of `[[check]]`. Defaults to the rules in afterlog.toml.
        """
        __tracebackhide__ = True
        if not self._has_records():
            raise AssertionError("The test has recorded nothing, so there is nothing to check.")
        checked = self.store.check(self._run, rules=rules or None)
        if not checked.passed:
            verdicts = [
                replace(verdict, command=self._with_store(verdict.command))
                for verdict in checked.verdicts
            ]
            raise AssertionError(plain_text(check(replace(checked, verdicts=verdicts))))

    def tree(self) -> str:
        """Return the run as `afterlog show` prints it, and the command to look closer."""
        if not self._has_records():
            return "The test recorded nothing."
        width = shutil.get_terminal_size().columns
        try:
            trace = self.store.trace(self._run)
            text = plain_text(show(trace, width=width, catalog=self.store.catalog), width)
        except AfterlogError as error:  # such as a mistake in afterlog.toml
            return str(error)
        return f"{text}\n\n$ {self._with_store('afterlog show')}"

    def _with_store(self, command: str) -> str:
        return f"{command} --store {shlex.quote(str(self.store.path))}"

    def _has_records(self) -> bool:
        return bool(self.store.scopes())


@contextmanager
def record(path: Path, name: str) -> Iterator[Recording]:
    """Record what runs inside as one run called `name`, in a store at `path`.

    No span is opened around the test: the run can then finish while the test still asserts.
    """
    with pytest.MonkeyPatch.context() as patch:
        for variable in _INHERITED_VARIABLES:
            patch.delenv(variable, raising=False)
        patch.setenv("AFTERLOG_DIR", str(path))
        patch.setenv("AFTERLOG_RUN", name)
        token = CURRENT.set(None)
        try:
            with Store(path) as store:
                yield Recording(store, store.settings.run)
        finally:
            CURRENT.reset(token)
