"""What an import did."""

from typing import Any

from msgspec import Struct


class Problem(Struct, frozen=True):
    """A file that was not imported. One that merely lay in a folder is not `fatal`."""

    path: str
    cause: str
    fatal: bool = True


class Imported(Struct):
    """`files` counts those with something new, by format, and `skipped` unknown records, by type.

    `elsewhere` counts the files that a project's store left to other projects.
    `left_out` has the runs of named files that were not restored, because the user deleted them.
    `bad_settings` says that some session waits for its project's `afterlog.toml` to be mended.
    """

    runs: set[str] = set()
    files: dict[str, int] = {}
    bytes: int = 0
    unchanged: int = 0
    elsewhere: int = 0
    skipped: dict[str, int] = {}
    problems: list[Problem] = []
    left_out: set[str] = set()
    bad_settings: bool = False

    @property
    def found_any(self) -> bool:
        """Whether any file had a known format."""
        return bool(self.files or self.unchanged or self.elsewhere)

    def add(self, other: "Imported") -> None:
        self.runs |= other.runs
        self.left_out |= other.left_out
        self.bad_settings |= other.bad_settings
        self.bytes += other.bytes
        self.unchanged += other.unchanged
        self.elsewhere += other.elsewhere
        self.problems += other.problems
        for ours, theirs in ((self.files, other.files), (self.skipped, other.skipped)):
            for key, count in theirs.items():
                ours[key] = ours.get(key, 0) + count

    def as_json(self) -> dict[str, Any]:
        fields = {key: getattr(self, key) for key in self.__struct_fields__}
        return fields | {"runs": sorted(self.runs), "left_out": sorted(self.left_out)}
