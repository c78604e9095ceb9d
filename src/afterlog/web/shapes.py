"""The JSON that the API answers with, for its OpenAPI description.

A result's `as_json` gives a plain dict, which is also what `--json` prints. Its shape is worked out
here from the result's own fields, and a route carries that in its annotation.
"""

from functools import cache
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin

from msgspec import NODEFAULT, UNSET, Struct, UnsetType, defstruct, structs

from afterlog.analysis import attempts, cost, diff, report
from afterlog.analysis.timing import Split
from afterlog.model import rows
from afterlog.model.records import Finding, Status
from afterlog.model.verdicts import Symptom
from afterlog.operations.reading import search as searching

Json = dict[str, Any]


class Problem(Struct):
    """What went wrong, and what to do next."""

    message: str


class About(Struct):
    """The store that is served."""

    version: str
    store: str
    scopes: list[str]


class ArtifactEntry(TypedDict):
    name: str
    format: Literal["text", "json", "bytes"]
    size: int | None


class TimeSplit(TypedDict):
    """The parts add up to the wall time."""

    model: float
    tool: float
    wait: float
    other: float


class Records(TypedDict):
    """Records as they are stored, each with its `id`, in time order."""

    records: list[Json]


class Symptoms(TypedDict):
    """Worst first. A healthy run has none. `severe` names the kinds to show as errors."""

    symptoms: list[Symptom]
    severe: list[str]


class Rules(TypedDict):
    rules: list[attempts.Rule]


def shape(title: str, about: str | None, /, **keys: Any) -> Any:
    """An object with these keys. Those that may be unset may be absent."""
    fields = [
        (k, kind, UNSET if UnsetType in get_args(kind) else NODEFAULT) for k, kind in keys.items()
    ]
    return defstruct(title, fields, kw_only=True, namespace={"__doc__": about})


def _of(row: type[Struct], without: str = "", **more: Any) -> Any:
    """A row as its `as_json` spells it: times in milliseconds, `more` keys, and `without` some."""
    keys: dict[str, Any] = {}
    for field in structs.fields(row):
        name, kind = field.name, field.type
        if name in without.split() or name in more:
            continue
        if kind is Split:
            keys |= {"wall_ms": float, "time_ms": TimeSplit}
        elif name == "start_us":
            keys["start"] = str
        elif name.endswith("_us"):
            keys[f"{name[:-3]}_ms"] = float if kind is int else float | None
        elif get_origin(kind) is list and hasattr(item := get_args(kind)[0], "as_json"):
            keys[name] = _list(_plain(item))
        else:
            keys[name] = kind
    return shape(row.__name__, None, **keys, **more)


_plain = cache(_of)


def _list(item: Any) -> Any:
    return list[item]


def _page(title: str, **items: Any) -> Any:
    about = "`next_offset` asks for the next page. On the last, it is null."
    return shape(title, about, **items, next_offset=int | None)


RUN = _of(
    rows.Run,
    "end_us writers",
    duration_ms=float | None,
    wall_ms=float,
    agent=str | None,
    lower_bound=bool,
)
_EVENT = _of(rows.Event, "ts_us", ts=str, text=str)
_SPAN = _of(
    rows.Span,
    "end_us scope origin call writer sent series",
    artifacts=list[ArtifactEntry],
    events=_list(_EVENT),
)
_HIT = _of(searching.Hit, "at_us", ts=str, snippet=str)
_GROUP = dict.fromkeys((*get_args(cost.By), "tz", "name"), str | None | UnsetType)
_COST_ROW = _of(cost.CostRow, "key", lower_bound=bool, **_GROUP)
_ATTEMPT = shape(
    "SeriesAttempt",
    "`findings` is null if the attempt was never checked.",
    attempt=int,
    run=str,
    span=str,
    status=Status,
    start=str,
    duration_ms=float | None,
    findings=list[Finding] | None,
    **dict.fromkeys(("fixed", "still", "returned"), list[str]),
)
_SERIES = _of(attempts.Series, "checked", attempts=_list(_ATTEMPT))

RunPage = Annotated[Json, _page("RunPage", runs=_list(RUN))]
Span = Annotated[Json, _SPAN]
RunDiff = Annotated[Json, _of(diff.RunDiff, a=RUN, b=RUN)]
HitPage = Annotated[Json, _page("HitPage", hits=_list(_HIT))]
Cost = Annotated[Json, _of(cost.Cost, rows=_list(_COST_ROW), total=_COST_ROW)]
Report = Annotated[Json, _of(report.Report, series=_list(_SERIES), lost_share=float)]
Days = Annotated[Json, shape("Days", None, days=_list(_of(report.DayTotals)))]
Scopes = Annotated[Json, shape("Scopes", None, scopes=_list(_of(report.ScopeTotals)))]
