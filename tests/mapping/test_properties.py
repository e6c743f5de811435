"""Whatever the values, spans are valid and references restore exactly."""

import itertools
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.ids import content_id_of
from otelbridge.query.restore import MISSING, Restorer
from otelbridge.run import FRAMEWORK_KEYS, Failure
from tests.support.mapping import child, mapped

INPUT, OUTPUT = "otelbridge.run.input", "otelbridge.run.output"

# The words that the mapping looks for, so that values half resemble what it expects.
WORDS = st.sampled_from(
    """messages role content type text tool_calls function name arguments args id kwargs constructor additional_kwargs
    generations message choices output input prompts usage usage_metadata input_tokens output_tokens total_cost
    input_token_details tools model stop temperature response_metadata finish_reason human ai tool status error
    image_url source url reasoning summary documents page_content metadata query parts password AIMessage""".split()  # noqa: SIM905
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8) | WORDS
ANY_JSON = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner), max_leaves=14
)
OBJECTS = st.dictionaries(WORDS, ANY_JSON, max_size=4)


@settings(max_examples=300)
@given(
    run_type=st.sampled_from(["llm", "chain", "tool", "retriever", "embedding"]),
    inputs=OBJECTS | ANY_JSON,
    outputs=OBJECTS | ANY_JSON,
    parameters=OBJECTS,
    metadata=st.dictionaries(st.sampled_from(sorted(FRAMEWORK_KEYS)) | WORDS, ANY_JSON, max_size=4),
    text=st.text(st.characters(), max_size=8),
)
def test_any_json_maps_to_a_valid_span(run_type, inputs, outputs, parameters, metadata, text):
    failure = Failure(text, text, text)
    run = child(run_type, inputs=inputs, outputs=outputs, parameters=parameters, metadata=metadata, failure=failure)
    run.name, run.tags, run.outcome = text, (text, "graph:step:1"), "error"
    spans, _ = mapped(run)
    assert spans[0]["otelbridge.run.id"] == str(run.id)


# Few enough that they recur, in sizes on both sides of each limit.
PIECES = st.builds(
    lambda letter, size, wrap: wrap(letter * size),
    st.sampled_from('ab"字'),
    st.sampled_from([1, 90, 700, 3000]),
    st.sampled_from([str, lambda text: {"note": text}, lambda text: [text], lambda text: {"update": {"x": [text]}}]),
)
KEYS = st.sampled_from(["messages", "a/b#1-2", "0", "", "otelbridge.ref", "~otelbridge.cut"])
STATES = st.dictionaries(KEYS, st.recursive(PIECES, lambda inner: st.lists(inner, max_size=8), max_leaves=20))
EDITS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3), st.lists(PIECES, max_size=4)), max_size=8)


def histories(edits):
    """A list that is appended to, trimmed and edited, as an agent's messages are."""
    history = []
    for position, removed, added in edits:
        history = history[:position] + added + history[position + removed :]
        yield {"messages": history}


@pytest.mark.parametrize("limit", [60_000, 2_000])
@settings(max_examples=120)
@given(states=st.lists(STATES, max_size=4), edits=EDITS, shuffle=st.randoms())
def test_references_overflow_and_the_content_store_restore_the_original(limit, states, edits, shuffle):
    values = [*states, *histories(edits), *states]
    runs = [child(inputs=value, outputs=following) for value, following in itertools.pairwise(values)]
    spans, kept = mapped(*runs, attribute_limit=limit, content_store="anywhere")
    pairs = list(zip(runs, spans, strict=True))
    shuffle.shuffle(pairs)
    with_store = Restorer([span.attributes for _, span in pairs], {content_id_of(v): v for v in kept}.get)
    without_store = Restorer([span.attributes for _, span in pairs])
    for run, span in pairs:
        for attribute, original in ((INPUT, run.inputs), (OUTPUT, run.outputs)):
            assert with_store.restore(span.attributes, attribute) == (original, True)
            value, whole = without_store.restore(span.attributes, attribute)
            assert not whole or value == original


@pytest.mark.parametrize("shape", ["growing", "dynamic prompt", "sliding window", "two agents", "repetitive"])
def test_a_thousand_steps_stay_linear_and_restore_without_recursion(shape):
    def run_of(step, history):
        shown = {
            "growing": history,
            "repetitive": [message if n % 3 else history[0] for n, message in enumerate(history)],
            "dynamic prompt": [{"system": f"It is step {step}. " * 9}, *history],
            "sliding window": history[-50:],
            "two agents": history[step % 2 :: 2],
        }[shape]
        return child(inputs={"messages": shown})

    messages = [{"text": f"{n:>200}"} for n in range(sys.getrecursionlimit())]
    runs = [run_of(step, messages[: step + 1]) for step in range(len(messages))]
    spans, _ = mapped(*runs)
    assert max(len(span[INPUT]) for span in spans) < 800
    assert spans.value(spans[-1], INPUT) == runs[-1].inputs


def test_a_lost_span_is_admitted_and_costs_only_what_it_held():
    first, second = {"text": "a" * 200}, {"text": "b" * 200}
    spans, _ = mapped(child(inputs={"items": [first]}), child(inputs={"items": [first, second]}))
    survivor = spans[1].attributes
    assert Restorer([survivor]).restore(survivor, INPUT) == ({"items": [MISSING, second]}, False)


def test_prompts_stop_repeating_as_a_trace_nears_tempos_limit():
    prompt = {"messages": [{"role": "user", "content": "x" * 15_000}]}
    spans, _ = mapped(*(child("llm", inputs=prompt) for _ in range(400)))
    sizes = [len(span["gen_ai.input.messages"]) for span in spans]
    assert sizes[1] > 15_000 > 200 > sizes[-1]
    assert sum(sizes) < 4_100_000


def test_a_history_beyond_the_overflow_loses_its_oldest_and_says_how_many():
    messages = [{"role": "user", "content": f"{n:>10000}"} for n in range(200)]
    spans, _ = mapped(child("llm", inputs={"messages": messages}))
    assert spans[0].proto.ByteSize() < 1_000_000
    lost = json.loads(spans[0]["gen_ai.input.messages"])[0]["otelbridge.cut"]["items"]
    restored, whole = spans.restore(spans[0], "gen_ai.input.messages")
    assert not whole
    assert [message["parts"][0]["content"] for message in restored[lost:]] == [m["content"] for m in messages[lost:]]
