"""What a model call cost, from the user's prices or the catalogue that genai-prices bundles."""

from __future__ import annotations

import os
import threading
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

# A child forked in the middle of the import would wait for it for ever.
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)


def load_catalogue() -> DataSnapshot:
    """Takes a third of a second the first time."""
    with _loading:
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
            rates = _rates(known, tier, time_ns, usage.input or 0)
            return _total(usage, rates) if rates.get("input") or rates.get("output") else None
    return None


@lru_cache(maxsize=1024)
def _find_model(provider: str, model: str) -> ModelInfo | None:
    if provider in _SELF_HOSTED:
        return None
    vendor = "google" if provider.startswith("gcp.") else _CATALOGUE_PROVIDERS.get(provider, provider.partition(".")[0])
    name = model.rpartition("/")[2] if model.startswith(("models/", "arn:")) else model
    # The client may be one vendor's and the model another's, behind a compatible API.
    for provider_id in (vendor, None):
        try:
            return load_catalogue().find_provider_model(name, None, provider_id, None)[1]
        except LookupError:
            continue
    return None


def _rates(model: ModelInfo, tier: str | None, time_ns: int, input_tokens: int) -> dict[str, float]:
    # The catalogue's own calculator costs more than the whole rest of a span, so only its rates are used.
    prices = model.get_prices(datetime.fromtimestamp(time_ns // 10**9, UTC), {"service_tier": tier} if tier else None)
    rates = {}
    for unit, price in vars(prices).items():
        if hasattr(price, "tiers"):
            price = next((step.price for step in reversed(price.tiers) if input_tokens > step.start), price.base)
        if price is not None:
            rates[unit.removesuffix("_mtok")] = float(price)
    return rates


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
