"""Groups of runs compared, in the words and figures that `afterlog compare` prints."""

from typing import Annotated, Any

from msgspec.structs import replace

from afterlog.analysis.comparison import Group
from afterlog.model.errors import UsageError
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help
from afterlog.operations.reading.compare import CompareRequest, compare
from afterlog.render import compare as view
from afterlog.render import units
from afterlog.render.text import cell_text
from afterlog.web.lists.request import ListRequest

_MAX_GROUPS = 12
_PROBLEMS = ("symptom", "cause")


class GroupsRequest(ListRequest, frozen=True, kw_only=True):
    by: Annotated[str, Help("The label whose values are the groups.")]
    baseline: Annotated[str | None, Help("The group to compare the others with.")] = None


def groups(context: StoreContext, request: GroupsRequest) -> dict[str, Any]:
    """The main figures of each group, and each group beside the baseline, which is the first."""
    asked = CompareRequest(by=request.by, filters=request.zoned_filters(), limit=_MAX_GROUPS)
    try:
        comparison = compare(context, replace(asked, baseline=request.baseline))
    except UsageError:  # a filter that was set later may leave the baseline no runs
        comparison = compare(context, asked)
    if not comparison.groups:
        return {"by": comparison.by, "groups": []}
    baseline, *others = comparison.groups
    notes = list(view.notes(replace(comparison, omitted=0)))
    if comparison.omitted:
        notes.append(f"Left out: {units.plural(comparison.omitted, 'smaller group')}.")
    brief = [
        replace(group, figures=[one for one in group.figures if one.measure not in _PROBLEMS])
        for group in comparison.groups
    ]
    return {
        "by": comparison.by,
        "groups": [group.group for group in comparison.groups],
        "overview": _rows(brief),
        "pairs": [_pair(baseline, group) for group in others],
        "notes": notes,
    }


def _pair(baseline: Group, group: Group) -> dict[str, Any]:
    return {
        "group": group.group,
        "runs": group.runs,
        "rows": _rows([baseline, group]),
        "conclusions": list(view.conclusions(baseline, group)),
        "diff": group.diff,
    }


def _rows(groups: list[Group]) -> list[dict[str, Any]]:
    """Return a row for each figure: its value in each group, and how the last group's differs."""
    rows = []
    for cells in view.figure_rows(groups):
        title, *values, difference, interval, verdict = map(cell_text, cells)
        row = {"difference": difference, "interval": interval, "verdict": verdict}
        rows.append({"title": title, "values": values} | row)
    return rows
