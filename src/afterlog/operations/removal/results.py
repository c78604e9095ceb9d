"""What `prune`, `clear`, `delete` and `redact` return."""

from msgspec import Struct


class KeptPair(Struct):
    """A file pair that was left as it is, and why."""

    file: str
    reason: str


class DatabaseChange(Struct):
    """The runs and records that were removed or masked in a ClickHouse database."""

    location: str
    runs: int
    records: int


class Removal(Struct):
    """What was deleted or, in a dry run, would be.

    files: The file pairs that went whole.
    rewritten: The pairs that were replaced by a copy without some `records`.
    leftovers: Torn lines and uncited content in those pairs, which went too.
    resealed: How many of those pairs had seals.
    pushed: Where a copy may remain.
    run: For `delete`, the run's id.
    """

    files: list[str]
    runs: int
    bytes: int
    kept: list[KeptPair]
    dry_run: bool
    rewritten: list[str] = []
    records: int = 0
    leftovers: int = 0
    resealed: int = 0
    pushed: list[str] = []
    run: str | None = None
    database: DatabaseChange | None = None


class Redaction(Struct):
    """What was masked or, in a dry run, would be. The fields are as in `Removal`.

    rules: How many values each rule masked.
    renamed: The new names of the scope folders whose names held a secret.
    """

    dry_run: bool
    runs: int = 0
    records: int = 0
    rules: dict[str, int] = {}
    rewritten: list[str] = []
    renamed: list[str] = []
    leftovers: int = 0
    resealed: int = 0
    kept: list[KeptPair] = []
    pushed: list[str] = []
    database: DatabaseChange | None = None
