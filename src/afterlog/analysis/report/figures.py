"""The totals that a report adds up, from one run or many."""

from msgspec import Struct

from afterlog.analysis.report.tally import add_counts
from afterlog.analysis.timing import Split


class Figures(Struct, array_like=True, gc=False):
    """The totals of some runs. `runs` includes `nested_runs`; `start_us` is the latest start."""

    start_us: int
    time: Split = Split()
    runs: int = 0
    nested_runs: int = 0
    failed_runs: int = 0
    untimed_runs: int = 0
    idle_us: int = 0
    failed_us: int = 0
    repeated_us: int = 0
    calls: int = 0
    untagged_calls: int = 0
    series: int = 0
    not_converging: int = 0
    causes: dict[str, int] = {}

    def merge(self, other: "Figures") -> None:
        self.start_us = max(self.start_us, other.start_us)
        add_counts(self.causes, other.causes)
        for name in self.__struct_fields__[1:-1]:
            if amount := getattr(other, name):
                setattr(self, name, getattr(self, name) + amount)
