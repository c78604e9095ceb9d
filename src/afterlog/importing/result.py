"""The result of an import."""

from typing import Any

from msgspec import Struct


class Problem(Struct, frozen=True):
    """A file that was not imported. It is not `fatal` if the file was only found in a folder."""

    path: str
    cause: str
    fatal: bool = True


class ImportResult(Struct):
    """What an import did.

    Attributes:
        runs: The IDs of the runs that gained records.
        files: How many files had something new, by format.
        bytes: How many new bytes were read.
        unchanged: How many files had nothing new.
        elsewhere: How many files a project's store left out because they belong to other projects.
        skipped: How many unknown records were skipped, by type.
        problems: The files that were not imported.
        left_out: The runs of named files that were not restored, because the user deleted them.
        upgraded: The stored runs that changed, because their reader has improved.
        not_upgraded: Those that stay as they were: sealed, or stored under other privacy settings.
        bad_settings: Whether a session was skipped because its project's `afterlog.toml` is
            invalid.
    """

    runs: set[str] = set()
    files: dict[str, int] = {}
    bytes: int = 0
    unchanged: int = 0
    elsewhere: int = 0
    skipped: dict[str, int] = {}
    problems: list[Problem] = []
    left_out: set[str] = set()
    upgraded: set[str] = set()
    not_upgraded: set[str] = set()
    bad_settings: bool = False

    @property
    def found_any(self) -> bool:
        """Whether any file had a known format."""
        return bool(self.files or self.unchanged or self.elsewhere)

    def add(self, other: "ImportResult") -> None:
        """Add another result to this one."""
        self.runs |= other.runs
        self.left_out |= other.left_out
        self.bad_settings |= other.bad_settings
        self.bytes += other.bytes
        self.unchanged += other.unchanged
        self.elsewhere += other.elsewhere
        self.problems += other.problems
        for totals, counts in ((self.files, other.files), (self.skipped, other.skipped)):
            for key, count in counts.items():
                totals[key] = totals.get(key, 0) + count

    def as_json(self) -> dict[str, Any]:
        """Return the fields for JSON output, with sets as sorted lists."""
        fields = {key: getattr(self, key) for key in self.__struct_fields__}
        return {key: sorted(item) if type(item) is set else item for key, item in fields.items()}
