"""Pricing runs and spans. The price list is slow to load, so what was looked up is cached."""

import os
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import msgspec

from afterlog.analysis.cost_rates import (
    UNKNOWN,
    CallRates,
    PriceHistory,
    charge,
    charge_row,
    prompt_prices,
    rates_at,
    round_usd,
    underpriced_calls,
    with_overrides,
)
from afterlog.analysis.cost_stated import differences, is_short
from afterlog.config.files import ConfigError
from afterlog.config.sections import Rates, own_rates
from afterlog.config.settings import Settings, user_folder
from afterlog.index.base import Index, ModelKey
from afterlog.model.rows import Run, RunFilter, Span, UsageRow
from afterlog.model.totals import input_per_call
from afterlog.storage.paths import private_opener

_CACHE_ENTRIES = 1000


class Prices:
    """Rates from genai-prices and from `[prices]`.

    What was looked up in the library is kept in the user's cache folder. The file is used only if
    its checksum fits both its content and the installed library, so it never changes an answer.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._tariffs: dict[ModelKey, PriceHistory] = {}
        self._unsaved = False

    def price_runs(self, runs: Sequence[Run], index: Index) -> None:
        """Fill in `cost_usd`, and the fields that say why it may be a lower bound."""
        by_id = {run.id: run for run in runs if run.model_calls or run.stated_totals}
        if not by_id:
            return
        self.reload()
        for row in index.usage(RunFilter(runs=tuple(by_id))):
            if row.state == "counted":
                run, rates = by_id[row.run], self.rates(row)
                usd, unpriced = charge_row(rates, row)
                run.unpriced_tokens += unpriced
                run.partial_calls += row.partial_calls
                run.underpriced_calls += underpriced_calls(rates, row.calls, row.web_searches)
                if usd is not None:
                    run.cost_usd = round_usd((run.cost_usd or 0.0) + usd)
        for run in by_id.values():
            self.compare_stated(run)
        self.save()

    def compare_stated(self, run: Run) -> None:
        """Fill in `stated` and `below_stated`."""
        if run.stated_totals:
            run.stated = differences(run.stated_totals, self.rates, self.has_user_rates)
            run.below_stated = is_short(run.stated)

    def price_spans(self, spans: Iterable[Span]) -> None:
        """Fill in `cost_usd` and `lower_bound` on the calls that count in their run's cost."""
        for span in spans:
            if span.duplicate:
                continue
            if usage := span.usage:
                rates, searches = self._span_rates(span), span.web_searches
                usd, unpriced = charge(rates, usage, 1, searches)
                span.cost_usd, span.prompt_prices = round_usd(usd), prompt_prices(rates, usage)
                span.lower_bound = bool(
                    unpriced or usage.partial or underpriced_calls(rates, 1, searches)
                )
            elif span.kind == "model":
                span.lower_bound = True
        self.save()

    def _span_rates(self, span: Span) -> CallRates:
        """Return the rates that applied to a model call."""
        size = input_per_call(span)
        return rates_at(self._tariff((span.model, span.seller, span.tier)), span.start_us, size)

    def reload(self) -> None:
        """Read the user's prices again. A server outlives changes to them."""
        vars(self).pop("_user_rates", None)
        self._tariffs = {}

    def rates(self, row: UsageRow) -> CallRates:
        """Return the rates that applied to these calls."""
        key = (row.model, row.provider, row.tier)
        return rates_at(self._tariffs.get(key) or self._tariff(key), row.at_us, row.context + 1)

    def changes(self, models: Iterable[ModelKey]) -> tuple[set[int], set[int]]:
        """Return the instants, and the times of each UTC day, at which their rates change."""
        periods = [period for model in models for period in self._tariff(model)]
        times = {time for period in periods for time in period.daily_us or ()}
        return {period.since_us for period in periods} - {0}, times

    def has_user_rates(self, model: str | None, provider: str | None) -> bool:
        """Return whether the user set any of the model's rates."""
        return bool(model and self._user_rates and own_rates(self._user_rates, model, provider))

    @cached_property
    def library(self) -> str:
        """The price list and its version, such as `genai-prices 0.4.2`."""
        # importlib.metadata would take longer to import than the rest of a command takes to run.
        names = sorted(path.stem for path in self._package.parent.glob("genai_prices-*.dist-info"))
        return " ".join(["genai-prices", *(name.partition("-")[2] for name in names)])

    @property
    def cache_key(self) -> str:
        """A cache key that changes whenever a rate may have."""
        return ascii((self._list_version, self._user_rates))

    def save(self) -> None:
        """Keep what was looked up for the next process, if there is anywhere to keep it."""
        if not self._unsaved:
            return
        self._unsaved = False
        body = msgspec.json.encode(list(self._list_prices.items())[-_CACHE_ENTRIES:])
        # Readers check the checksum, so a write that is torn or that races another is harmless.
        with suppress(OSError):
            self._cache_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._cache_file, "wb", opener=private_opener) as file:
                file.write(self._checksum(body) + b"\n" + body)

    def _tariff(self, key: ModelKey) -> PriceHistory:
        if tariff := self._tariffs.get(key):
            return tariff
        model, provider, tier = key
        if model is None:
            return UNKNOWN
        if key not in self._list_prices:
            from afterlog.operations.price_list import lookup_prices

            self._list_prices[key] = lookup_prices(model, provider, tier)
            self._unsaved = True
        tariff = self._list_prices[key]
        if own := own_rates(self._user_rates, model, provider):
            tariff = with_overrides(tariff, own)
        self._tariffs[key] = tariff
        return tariff

    @cached_property
    def _user_rates(self) -> dict[str, Rates]:
        try:
            return self._settings.table("prices", Rates)
        except ConfigError as error:
            if "`prices." not in str(error):
                raise
            example = '[prices."gpt-4.1"], with the quotes, and under it: input = 2.0'
            raise ConfigError(f"{error} An entry looks like {example}") from None

    @cached_property
    def _list_prices(self) -> dict[ModelKey, PriceHistory]:
        with suppress(OSError, msgspec.DecodeError):
            checksum, _, body = self._cache_file.read_bytes().partition(b"\n")
            if checksum == self._checksum(body):
                return dict(msgspec.json.decode(body, type=list[tuple[ModelKey, PriceHistory]]))
        return {}

    @cached_property
    def _list_version(self) -> str:
        modules = (Path(__file__).with_name(f"price_{name}.py") for name in ("list", "sellers"))
        code_checksum = zlib.crc32(b"".join(map(Path.read_bytes, modules)))
        return f"{code_checksum} {self.library} {os.path.getsize(self._package / 'data.py')}"

    @cached_property
    def _cache_file(self) -> Path:
        return user_folder("cache") / "prices"

    @cached_property
    def _package(self) -> Path:
        spec = find_spec("genai_prices")
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError("No module named 'genai_prices'")
        return Path(spec.origin).parent

    def _checksum(self, body: bytes) -> bytes:
        return f"{self._list_version} {zlib.crc32(body):08x}".encode()
