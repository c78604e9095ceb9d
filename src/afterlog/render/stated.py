"""Words for how an agent's own total differs from the list price of the recorded calls."""

from collections.abc import Iterator

from afterlog.analysis.cost_stated import is_same, sum_by_model, total_of
from afterlog.model.rows import Difference
from afterlog.model.values import one_line
from afterlog.render import units

_MODELS_SHOWN = 5


def stated_lines(compared: list[Difference]) -> Iterator[str]:
    """Yield the stated total beside ours, and then the same for each model that differs."""
    if not compared:
        return
    models = [entry for entry in sum_by_model(compared) if not is_same(entry)]
    yield _comparison(total_of(compared))
    if any(entry.model for entry in models):
        for entry in models[:_MODELS_SHOWN]:
            yield f"  {one_line(entry.model or 'no named model')}: {_comparison(entry)}"
        if rest := models[_MODELS_SHOWN:]:
            yield f"  and {units.plural(len(rest), 'more model')}"


def _comparison(entry: Difference) -> str:
    """Return a text such as `$1.29, which is $0.45 more and 90.0k more tokens than recorded`."""
    tokens = f"{units.count(entry.stated_tokens or entry.tokens)} tokens"
    stated = tokens if entry.stated_usd is None else units.money(entry.stated_usd)
    if is_same(entry):
        return f"{stated}, as recorded"
    parts = []
    if usd := round(entry.extra_usd, 4):
        parts.append(f"{units.money(abs(usd))} {'more' if usd > 0 else 'less'}")
    if extra := entry.extra_tokens:
        parts.append(f"{units.count(abs(extra))} {'more' if extra > 0 else 'fewer'} tokens")
    return f"{stated}, which is {' and '.join(parts)} than recorded"
