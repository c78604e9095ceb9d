"""Puts groups of runs side by side, and says which of their differences could be chance."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from afterlog.analysis import intervals
from afterlog.analysis.intervals import Interval, Share
from afterlog.model.rows import Run

Measure = Literal[
    "error_rate", "mean_cost_usd", "mean_tokens", "median_ms", "p95_ms", "score", "symptom", "cause"
]

FAILED_STATUSES = ("error", "crashed")

_CAUSES_COMPARED = 5
_DIGITS = 10  # beyond them, a difference is only rounding


class Problems(Struct, array_like=True, gc=False):
    """The kinds of symptom that one run has, and the causes of its failures."""

    symptoms: list[str]
    causes: list[str]


class Sample(Struct, kw_only=True):
    """What was measured in the runs of one group.

    Attributes:
        runs: How many runs it has, which `cost_usd` and `tokens` add up.
        failed: How many of those that are not running failed.
        costs: The dollars of each of them, where known. So too for `token_counts`.
        durations: The milliseconds of each run that has an end, sorted.
        scores: The values of each score.
        examined: Some or all of the runs that are not running, with what is wrong with each.
    """

    group: str
    runs: int
    cost_usd: float | None
    lower_bound: bool
    tokens: int | None
    failed: Share
    costs: list[float]
    token_counts: list[int]
    durations: list[float]
    scores: Mapping[str, Sequence[float]]
    examined: list[tuple[Run, Problems]]


class Figure(Struct, frozen=True):
    """One figure of a group, and how it differs from the baseline's.

    Attributes:
        name: Which score, symptom or cause it is. For the last two, `value` is a share of runs.
        runs: How many runs it was measured on.
        difference: `value` minus the baseline's. It is null in the baseline.
        low: With `high`, the difference's 95% confidence interval. Null if the runs are too few.
        could_be_chance: False only if the interval leaves out zero.
    """

    measure: Measure
    name: str | None
    runs: int
    value: float | None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    could_be_chance: bool = True


class Group(Struct, frozen=True, kw_only=True):
    """The runs that have one value of the label.

    Attributes:
        group: The value.
        cost_usd: The total of all its runs, as `tokens` is. The means leave out running ones.
        lower_bound: Whether the true cost may be more.
        scores: The mean of each score.
        examined: How many of its runs were examined for symptoms and causes of failure.
        symptoms: The share of those that have each symptom. So too for `causes`.
        figures: Each figure with its difference from the baseline, in one order for all groups.
        diff: A run of the baseline and one of this group, typical of the clearest difference.
    """

    group: str
    runs: int
    error_rate: float | None
    cost_usd: float | None
    lower_bound: bool
    mean_cost_usd: float | None
    tokens: int | None
    mean_tokens: float | None
    median_ms: float | None
    p95_ms: float | None
    scores: dict[str, float]
    examined: int
    symptoms: dict[str, float]
    causes: dict[str, float]
    figures: list[Figure]
    diff: list[str] | None


class Comparison(Struct, frozen=True):
    """Groups of runs. The first is the baseline. `omitted` counts those that a limit left out."""

    by: str
    groups: list[Group]
    omitted: int = 0


class _Measured(Struct, frozen=True):
    """A figure of one sample: `interval(the baseline's data, data)` compares it.

    `of_run` gives the same figure for a single run, to find one that is typical.
    """

    runs: int
    value: float | None
    data: Any
    interval: Callable[[Any, Any], Interval | None]
    of_run: Callable[[Run, Problems], float | None]


_Key = tuple[Measure, str | None]


def compare_samples(samples: Sequence[Sample]) -> list[Group]:
    """Return a group for each sample, with its differences from the first."""
    scores = sorted({name for sample in samples for name in sample.scores})
    problems = [found for sample in samples for _, found in sample.examined]
    symptoms = _commonest([name for found in problems for name in found.symptoms])
    causes = _commonest([name for found in problems for name in found.causes])[:_CAUSES_COMPARED]
    yes_or_no = {n for n in scores if all({*s.scores.get(n, ())} <= {0, 1} for s in samples)}

    def measure(sample: Sample) -> Iterator[tuple[_Key, _Measured]]:
        yield ("error_rate", None), _share(sample.failed, _has_failed)
        yield ("mean_cost_usd", None), _mean(sample.costs, lambda run, _: run.cost_usd)
        yield ("mean_tokens", None), _mean(sample.token_counts, lambda run, _: run.tokens.total)
        yield ("median_ms", None), _quantile(sample.durations, 0.5)
        yield ("p95_ms", None), _quantile(sample.durations, 0.95)
        for name in scores:
            yield ("score", name), _score(sample, name, name in yes_or_no)
        for name in symptoms:
            yield ("symptom", name), _problem(sample, "symptoms", name)
        for name in causes:
            yield ("cause", name), _problem(sample, "causes", name)

    measured = [dict(measure(sample)) for sample in samples]
    groups = []
    for sample, own in zip(samples, measured, strict=True):
        baseline = {} if sample is samples[0] else measured[0]
        figures = [_figure(key, own[key], baseline.get(key)) for key in own]
        pair = _pair_to_diff(samples[0], sample, baseline, own, figures) if baseline else None
        groups.append(_group(sample, figures, pair))
    return groups


def _commonest(names: list[str]) -> list[str]:
    return [name for name, _ in Counter(sorted(names)).most_common()]


def _has_failed(run: Run, _: Problems) -> bool:
    return run.status in FAILED_STATUSES


def _share(share: Share, of_run: Callable[[Run, Problems], float | None]) -> _Measured:
    value = share.hits / share.total if share.total else None
    return _Measured(share.total, value, share, intervals.share_interval, of_run)


def _mean(values: Sequence[float], of_run: Callable[[Run, Problems], float | None]) -> _Measured:
    spread = intervals.spread_of(values)
    return _Measured(
        spread.size, spread.mean if values else None, spread, intervals.mean_interval, of_run
    )


def _quantile(ordered: Sequence[float], fraction: float) -> _Measured:
    value = intervals.quantile(ordered, fraction) if ordered else None
    interval = partial(intervals.quantile_interval, fraction=fraction)
    return _Measured(len(ordered), value, ordered, interval, lambda run, _: run.duration_ms)


def _score(sample: Sample, name: str, is_yes_or_no: bool) -> _Measured:
    def of_run(run: Run, _: Problems) -> float | None:
        return run.scores.get(name)

    values = sample.scores.get(name, [])
    if is_yes_or_no:
        return _share(Share(values.count(1), len(values)), of_run)
    return _mean(values, of_run)


def _problem(sample: Sample, field: str, name: str) -> _Measured:
    def of_run(_: Run, problems: Problems) -> bool:
        return name in getattr(problems, field)

    hits = sum(of_run(*pair) for pair in sample.examined)
    return _share(Share(hits, len(sample.examined)), of_run)


def _figure(key: _Key, own: _Measured, baseline: _Measured | None) -> Figure:
    value = own.value
    if baseline is None or baseline.value is None or own.value is None:
        return Figure(*key, own.runs, value)
    difference = round(own.value - baseline.value, _DIGITS)
    if not (interval := own.interval(baseline.data, own.data)):
        return Figure(*key, own.runs, value, difference)
    low, high = (round(end, _DIGITS) for end in interval)
    return Figure(*key, own.runs, value, difference, low, high, could_be_chance=low <= 0 <= high)


def _group(sample: Sample, figures: list[Figure], diff: list[str] | None) -> Group:
    def named(measure: Measure) -> dict[str, float]:
        of_measure = (figure for figure in figures if figure.measure == measure)
        return {f.name: f.value for f in of_measure if f.name and f.value is not None}

    values = {figure.measure: figure.value for figure in figures}
    return Group(
        group=sample.group,
        runs=sample.runs,
        error_rate=values["error_rate"],
        cost_usd=sample.cost_usd,
        lower_bound=sample.lower_bound,
        mean_cost_usd=values["mean_cost_usd"],
        tokens=sample.tokens,
        mean_tokens=values["mean_tokens"],
        median_ms=values["median_ms"],
        p95_ms=values["p95_ms"],
        scores=named("score"),
        examined=len(sample.examined),
        symptoms=named("symptom"),
        causes=named("cause"),
        figures=figures,
        diff=diff,
    )


def _pair_to_diff(
    first: Sample,
    second: Sample,
    of_first: dict[_Key, _Measured],
    of_second: dict[_Key, _Measured],
    figures: list[Figure],
) -> list[str] | None:
    """Return a run of each sample that shows the clearest difference, or else a typical one.

    Runs of one name probably did the same job, so those are preferred.
    """
    shared = {run.name for run, _ in first.examined} & {run.name for run, _ in second.examined}
    # What went wrong says more than the time or the tokens that it took.
    clear = sorted(
        (figure for figure in figures if not figure.could_be_chance),
        key=lambda figure: figure.measure not in ("error_rate", "score", "symptom", "cause"),
    )
    key: _Key = (clear[0].measure, clear[0].name) if clear else ("median_ms", None)
    targets = [of_first[key].value or 0.0, of_second[key].value or 0.0]
    if type(of_first[key].data) is Share:  # a single run has all of a share or none of it
        targets = [0.0, 1.0] if targets[0] < targets[1] else [1.0, 0.0]

    def nearest(sample: Sample, target: float, names: set[str]) -> Run | None:
        values = ((run, of_first[key].of_run(run, problems)) for run, problems in sample.examined)
        distances = [
            (abs(value - target), run.name not in names, run.id, run)
            for run, value in values
            if value is not None
        ]
        if type(of_first[key].data) is not Share:
            distances = [entry for entry in distances if not entry[1]] or distances
        return min(distances)[-1] if distances else None

    other = nearest(second, targets[1], shared)
    base = other and nearest(first, targets[0], {other.name})
    return [base.id, other.id] if base and other else None
