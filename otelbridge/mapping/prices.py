"""What a model call cost, from the user's prices or the catalogue that genai-prices bundles."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from otelbridge.mapping.usage import Usage
from otelbridge.settings import Prices

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

_CATALOGUE_PROVIDERS = {"aws.bedrock": "aws", "x_ai": "x-ai", "mistral_ai": "mistral"}
_SELF_HOSTED = frozenset({"ollama", "huggingface", "llamacpp", "vllm", "gpt4all"})
_MINUTE_NS = 60 * 10**9


def load_catalogue() -> DataSnapshot:
    """Call at start-up. Later, another thread could meet a module that this imports while it is half loaded."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def cost_of(
    usage: Usage, provider: str, models: list[str], tier: str | None, time_ns: int, own_prices: Prices
) -> float | None:
    """In US dollars, at the price of the first of `models` that has one."""
    for model in models:
        if model in own_prices:
            return _total(usage, own_prices[model])
    for model in models:
        if known := _find_model(provider, model):
            rates = known.rates(tier, time_ns // _MINUTE_NS, usage.input or 0)
            return _total(usage, rates) if rates.get("input") or rates.get("output") else None
    return None


@lru_cache(maxsize=1024)
def _find_model(provider: str, model: str) -> _Listing | None:
    if provider in _SELF_HOSTED:
        return None
    vendor = "google" if provider.startswith("gcp.") else _CATALOGUE_PROVIDERS.get(provider, provider.partition(".")[0])
    name = model.rpartition("/")[2] if model.startswith(("models/", "arn:")) else model
    # The client may be one vendor's and the model another's, behind a compatible API.
    for provider_id in (vendor, None):
        try:
            return _Listing(load_catalogue().find_provider_model(name, None, provider_id, None)[1])
        except LookupError:
            continue
    return None


class _Listing:
    """A model's rates. The catalogue's own calculator costs more than all the rest of a span."""

    def __init__(self, model: ModelInfo) -> None:
        self._model = model
        self._in_force = lru_cache(maxsize=16)(self._look_up)

    def rates(self, tier: str | None, minute: int, input_tokens: int) -> dict[str, float]:
        """Prices can depend on the service tier, the date, the time of day and the size of the prompt."""
        rates, steps = self._in_force(tier, minute)
        for start, unit, price in steps:
            if input_tokens > start:
                rates = rates | {unit: price}
        return rates

    def _look_up(self, tier: str | None, minute: int) -> tuple[dict[str, float], list[tuple[int, str, float]]]:
        prices = self._model.get_prices(
            datetime.fromtimestamp(minute * 60, UTC), {"service_tier": tier} if tier else None
        )
        units = {unit.removesuffix("_mtok"): price for unit, price in vars(prices).items() if price is not None}
        steps = [(step.start, unit, float(step.price)) for unit in units for step in getattr(units[unit], "tiers", ())]
        return {unit: float(getattr(price, "base", price)) for unit, price in units.items()}, sorted(steps)


def _total(usage: Usage, rates: Mapping[str, float]) -> float:
    """Every token at the plain rate, corrected for those that have a rate of their own."""
    plain_input, plain_output = rates.get("input", 0), rates.get("output", 0)
    total = (usage.input or 0) * plain_input + (usage.output or 0) * plain_output
    for count, unit, instead_of in (
        (usage.cache_read, "cache_read", plain_input),
        (usage.cache_write, "cache_write", plain_input),
        (usage.cache_write_1h, "cache_write_1h", rates.get("cache_write") or plain_input),
        (usage.input_audio, "input_audio", plain_input),
        (usage.output_audio, "output_audio", plain_output),
        (usage.reasoning, "output_reasoning", plain_output),
    ):
        if count and (rate := rates.get(unit)) is not None:
            total += count * (rate - instead_of)
    return max(round(total / 1e6 + rates.get("requests_kcount", 0) / 1e3, 12), 0.0)
