"""Token counts, from whichever of the providers' spellings a call reports."""

from msgspec import Struct

from otelbridge.run import Json, as_dict

_COSTS = (("total_cost",), ("cost",), ("input_cost", "output_cost"))
_COST_KEYS = frozenset(name for names in _COSTS for name in names)


class Usage(Struct):
    """The details are parts of `input` and `output`, never additions to them."""

    input: int | None = None
    output: int | None = None
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0
    input_audio: int = 0
    output_audio: int = 0
    cost: float | None = None


def read_usage(reported: dict[str, Json]) -> Usage | None:
    usage = Usage(
        input=_count(reported.get("input_tokens", reported.get("prompt_tokens", reported.get("promptTokens")))),
        output=_count(
            reported.get("output_tokens", reported.get("completion_tokens", reported.get("completionTokens")))
        ),
        cost=None if _COST_KEYS.isdisjoint(reported) else _cost(reported),
    )
    if usage.input is None and usage.output is None and usage.cost is None:
        return None

    # LangChain puts a service tier in front of these names, as in `flex_cache_read`.
    cache_write_5m = 0
    for name, count in _details(reported, "input_token_details", "prompt_tokens_details", "input_tokens_details"):
        if name.endswith(("cache_read", "cached_tokens")):
            usage.cache_read = count
        elif name.endswith(("cache_creation", "cache_write_tokens")):
            usage.cache_write = count
        elif name == "ephemeral_1h_input_tokens":
            usage.cache_write_1h = count
        elif name == "ephemeral_5m_input_tokens":
            cache_write_5m = count
        elif name.startswith("audio"):
            usage.input_audio = count
    usage.cache_write = max(usage.cache_write, usage.cache_write_1h + cache_write_5m)
    for name, count in _details(reported, "output_token_details", "completion_tokens_details", "output_tokens_details"):
        if name.endswith(("reasoning", "reasoning_tokens")):
            usage.reasoning = count
        elif name.startswith("audio"):
            usage.output_audio = count

    if "cache_read_input_tokens" in reported or "cache_creation_input_tokens" in reported:
        # Anthropic's own count leaves the cache out.
        usage.cache_read = _count(reported.get("cache_read_input_tokens")) or 0
        usage.cache_write = _count(reported.get("cache_creation_input_tokens")) or 0
        usage.input = (usage.input or 0) + usage.cache_read + usage.cache_write
    return usage


def _count(value: Json) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def _cost(reported: dict[str, Json]) -> float | None:
    for names in _COSTS:
        given: list[Json] = [reported.get(name) for name in names]
        if costs := [cost for cost in given if type(cost) in (int, float) and 0 <= cost < 1e9]:
            return float(sum(costs))
    return None


def _details(reported: dict[str, Json], *spellings: str) -> list[tuple[str, int]]:
    for spelling in spellings:
        if spelling in reported and (details := as_dict(reported[spelling])):
            return [(str(name), count) for name, value in details.items() if value and (count := _count(value))]
    return []
