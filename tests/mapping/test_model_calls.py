"""The shapes and prices of providers other than the one that the stand-in speaks."""

from datetime import UTC, datetime

import pytest
from genai_prices import Usage as CatalogueUsage

from otelbridge.mapping.prices import _Listing, _total, load_catalogue
from otelbridge.mapping.usage import Usage
from tests.support.mapping import NOW_NS, child, mapped


def model_call(**fields):
    spans, _ = mapped(child("llm", **fields))
    return spans, spans[0]


@pytest.mark.parametrize("input_tokens", [1_000, 500_000])
def test_our_arithmetic_agrees_with_the_catalogues_for_every_model(input_tokens):
    ours = Usage(input_tokens, 300, cache_read=400, cache_write=100)
    theirs = CatalogueUsage(input_tokens=input_tokens, output_tokens=300, cache_read_tokens=400, cache_write_tokens=100)
    moment, compared = datetime.fromtimestamp(NOW_NS // 10**9, UTC), 0
    for provider in load_catalogue().providers:
        for model in provider.models:
            expected = float(model.calc_price(theirs, provider, genai_request_timestamp=moment).total_price)
            assert _total(ours, _Listing(model).rates(None, NOW_NS // (60 * 10**9), input_tokens)) == pytest.approx(
                expected
            ), model.id
            compared += 1
    assert compared > 500


@pytest.mark.parametrize(
    ("provider", "model", "name", "dollars"),
    [
        ("amazon_bedrock", "anthropic.claude-3-haiku-20240307-v1:0", "aws.bedrock", 0.25),
        ("amazon_bedrock", "us.anthropic.claude-3-haiku-20240307-v1:0", "aws.bedrock", 0.25),
        ("google_genai", "models/gemini-2.5-flash", "gcp.gemini", 0.3),
        ("azure", "gpt-4o-mini", "azure.ai.openai", 0.15),
        ("ollama", "deepseek-r1", "ollama", None),
        ("openai", "our-own-model", "openai", None),
    ],
)
def test_the_price_of_a_million_input_tokens(provider, model, name, dollars):
    usage = {"input_tokens": 1_000_000, "output_tokens": 0}
    _, span = model_call(metadata={"ls_provider": provider, "ls_model_name": model, "usage_metadata": usage})
    assert (span["gen_ai.provider.name"], span.get("otelbridge.cost.usd")) == (name, dollars and pytest.approx(dollars))


def test_a_reported_cost_wins():
    usage = {"input_tokens": 10, "output_tokens": 5, "total_cost": 0.5}
    _, span = model_call(metadata={"ls_model_name": "gpt-4o-mini", "usage_metadata": usage})
    assert span["otelbridge.cost.usd"] == 0.5


def test_anthropics_own_shape():
    call = {"type": "tool_use", "id": "c1", "name": "stock", "input": {"sku": "A7"}}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    spans, span = model_call(
        inputs={
            "system": "Be brief.",
            "messages": [
                {"role": "user", "content": [image, {"type": "tool_result", "tool_use_id": "c0", "content": "3"}]}
            ],
            "tools": [{"name": "stock", "input_schema": {"type": "object"}}],
        },
        outputs={
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "hmm", "signature": "x"}, call],
            "stop_reason": "tool_use",
            "usage": {
                "input_tokens": 10,
                "output_tokens": 5,
                "cache_read_input_tokens": 70,
                "cache_creation_input_tokens": 20,
            },
        },
    )
    assert (span["gen_ai.usage.input_tokens"], span["gen_ai.usage.cache_write.input_tokens"]) == (100, 20)
    assert spans.value(span, "gen_ai.system_instructions") == [{"type": "text", "content": "Be brief."}]
    assert spans.value(span, "gen_ai.tool.definitions") == [
        {"type": "function", "name": "stock", "parameters": {"type": "object"}}
    ]
    assert spans.value(span, "gen_ai.input.messages")[0]["parts"] == [
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"},
        {"type": "tool_call_response", "id": "c0", "response": "3"},
    ]
    assert spans.value(span, "gen_ai.output.messages") == [
        {
            "role": "assistant",
            "parts": [
                {"type": "reasoning", "content": "hmm"},
                {"type": "tool_call", "id": "c1", "name": "stock", "arguments": {"sku": "A7"}},
            ],
            "finish_reason": "tool_call",
        }
    ]


def test_openais_responses_api():
    items = [
        {"type": "reasoning", "summary": [{"text": "hmm"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "call_id": "c1", "name": "stock", "arguments": '{"sku":"A7"}'},
    ]
    spans, span = model_call(inputs={"input": "Stock?"}, outputs={"model": "m", "output": items, "status": "completed"})
    assert spans.value(span, "gen_ai.input.messages") == [
        {"role": "user", "parts": [{"type": "text", "content": "Stock?"}]}
    ]
    assert spans.value(span, "gen_ai.output.messages")[0]["parts"] == [
        {"type": "reasoning", "content": "hmm"},
        {"type": "text", "content": "Looking."},
        {"type": "tool_call", "id": "c1", "name": "stock", "arguments": {"sku": "A7"}},
    ]


def test_an_unknown_shape_is_recorded_as_it_is():
    _, span = model_call(inputs={"question": "?"}, outputs={"verdict": 1})
    assert (span["otelbridge.run.input"], span["otelbridge.run.output"]) == ('{"question":"?"}', '{"verdict":1}')


def test_an_embedding_call():
    metadata = {"ls_provider": "openai", "ls_model_name": "text-embedding-3-small"}
    run = child(
        "embedding", inputs={"input": ["a"]}, outputs={"usage": {"prompt_tokens": 1_000_000}}, metadata=metadata
    )
    (span,), _ = mapped(run)
    assert (span.proto.name, span["otelbridge.cost.usd"]) == ("embeddings text-embedding-3-small", pytest.approx(0.02))
