"""Rendering the result of an import."""

from collections.abc import Iterable, Iterator

from afterlog.importing.result import ImportResult, Problem
from afterlog.render import units
from afterlog.render.text import Block, Line, Styled

_MAX_TYPES_SHOWN = 5
_MAX_PATHS_SHOWN = 10
_BAR_WIDTH = 24


def import_summary(result: ImportResult, store: str) -> Iterator[Block]:
    """Yield a few lines that say what was imported, skipped and left out."""
    unchanged = f"{units.plural(result.unchanged, 'file')} unchanged" if result.unchanged else ""
    if result.runs:
        files = (
            units.plural(count, f"{name} file") for name, count in sorted(result.files.items())
        )
        runs = Styled(units.plural(len(result.runs), "run"), "bold")
        details = "; ".join(filter(None, (units.size(result.bytes), unchanged)))
        yield Line(["Imported ", runs, f" from {', '.join(files)} ({details})."], never_cut=True)
    else:
        details = f" ({unchanged})" if unchanged else ""
        yield Line(f"Nothing new for {store}{details}.", never_cut=True)
    if result.skipped:
        kinds = sorted(result.skipped.items(), key=lambda pair: -pair[1])
        named = ", ".join(f"{kind[:40]} ({count:,})" for kind, count in kinds[:_MAX_TYPES_SHOWN])
        more = (
            f" and {len(kinds) - _MAX_TYPES_SHOWN:,} other types"
            if len(kinds) > _MAX_TYPES_SHOWN
            else ""
        )
        records = units.plural(sum(result.skipped.values()), "unknown record")
        yield Line(Styled(f"Skipped {records}: {named}{more}.", "yellow"), never_cut=True)
    if result.upgraded:
        runs_before = units.plural(len(result.upgraded), "stored run")
        yield Line(f"Updated {runs_before}: this release reads more.", never_cut=True)
    if result.not_upgraded:
        kept = units.plural(len(result.not_upgraded), "run")
        yield Line(
            f"Did not update {kept} (sealed, or stored under other privacy settings). "
            "--again does, with today's settings.",
            never_cut=True,
        )
    if result.left_out:
        deleted = units.plural(len(result.left_out), "run")
        yield Line(
            f"Left out what was deleted from {deleted}. --again restores it.", never_cut=True
        )
    if result.elsewhere:
        others = units.plural(result.elsewhere, "file")
        yield Line(
            f"Left out {others} of other projects: this store is one project's.", never_cut=True
        )


def problem_lines(problems: Iterable[Problem]) -> Iterator[str]:
    """Yield a line for each of the first few files with each cause."""
    paths: dict[str, list[str]] = {}
    for problem in problems:
        paths.setdefault(problem.cause, []).append(problem.path)
    for cause, files in paths.items():
        yield from (f"skipped {path}: {cause}" for path in files[:_MAX_PATHS_SHOWN])
        if rest := files[_MAX_PATHS_SHOWN:]:
            yield f"skipped {len(rest):,} more for the same cause; --json names them all"


def progress_line(done: int, total: int) -> str:
    """Return a progress bar for a number of bytes out of a total."""
    filled = _BAR_WIDTH * done // max(total, 1)
    bar = "━" * filled + "·" * (_BAR_WIDTH - filled)
    return f"Importing {bar} {units.size(done)} of {units.size(total)}"
