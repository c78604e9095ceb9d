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
    PriceHistory,
    charge,
    rates_at,
    round_usd,
    with_overrides,
)
from afterlog.config.files import ConfigError
from afterlog.config.sections import Rates, own_rates
from afterlog.config.settings import Settings, user_folder
from afterlog.index.base import Index
from afterlog.model.rows import Run, RunFilter, Span, UsageRow
from afterlog.storage.paths import private_opener

_ModelKey = tuple[str | None, str | None, str | None]
"""A model, its provider and its class of service."""

_CACHE_ENTRIES = 1000


class Prices:
    """Rates from genai-prices and from `[prices]`.

    What was looked up in the library is kept in the user's cache folder. The file is used only if
    its checksum fits both its content and the installed library, so it never changes an answer.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._tariffs: dict[_ModelKey, PriceHistory] = {}
        self._unsaved = False

    def price_runs(self, runs: Sequence[Run], index: Index) -> None:
        """Fill in `cost_usd`, `unpriced_tokens` and `partial_calls`."""
        by_id = {run.id: run for run in runs if run.model_calls}
        if not by_id:
            return
        self.reload()
        for row in index.usage(RunFilter(runs=tuple(by_id))):
            if row.state == "counted":
                run = by_id[row.run]
                usd, unpriced = charge(self.rates(row), row, row.calls)
                run.unpriced_tokens += unpriced
                run.partial_calls += row.partial_calls
                if usd is not None:
                    run.cost_usd = round_usd((run.cost_usd or 0.0) + usd)
        self.save()

    def price_spans(self, spans: Iterable[Span]) -> None:
        """Fill in `cost_usd` on the calls that count, so that they add up to their run's."""
        for span in spans:
            if (usage := span.usage) and not span.duplicate:
                size = (usage.input or 0) + (usage.cache_read or 0) + (usage.cache_write or 0)
                tariff = self._tariff((span.model, span.label("provider"), span.tier))
                span.cost_usd = round_usd(charge(rates_at(tariff, span.start_us, size), usage)[0])
        self.save()

    def reload(self) -> None:
        """Read the user's prices again. A server outlives changes to them."""
        vars(self).pop("_user_rates", None)
        self._tariffs = {}

    def rates(self, row: UsageRow) -> Rates:
        """Return the rates that applied to these calls."""
        key = (row.model, row.provider, row.tier)
        return rates_at(self._tariffs.get(key) or self._tariff(key), row.at_us, row.context + 1)

    def has_user_rates(self, model: str | None, provider: str | None) -> bool:
        """Return whether the user set any of the model's rates."""
        return model is not None and own_rates(self._user_rates, model, provider) is not None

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

    def _tariff(self, key: _ModelKey) -> PriceHistory:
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
    def _list_prices(self) -> dict[_ModelKey, PriceHistory]:
        with suppress(OSError, msgspec.DecodeError):
            checksum, _, body = self._cache_file.read_bytes().partition(b"\n")
            if checksum == self._checksum(body):
                return dict(msgspec.json.decode(body, type=list[tuple[_ModelKey, PriceHistory]]))
        return {}

    @cached_property
    def _list_version(self) -> str:
        code_checksum = zlib.crc32(Path(__file__).with_name("price_list.py").read_bytes())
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
