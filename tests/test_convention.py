import pytest

from scripts.generate_semconv import GENERATED, attributes, groups
from tests.support.convention import violations

RUN = {
    "otelbridge.run.id": "1",
    "otelbridge.run.name": "a",
    "otelbridge.run.type": "chain",
    "otelbridge.run.outcome": "success",
}


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_generated_files_are_fresh(path):
    assert path.read_text() == GENERATED[path](), "run scripts/generate_semconv.py"


def test_spans_and_attributes_refer_to_each_other():
    used = {attribute["ref"] for span in groups("span") for attribute in span["attributes"]}
    assert used == {name for name in attributes() if not name.startswith("exception.")}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"otelbridge.surprise": 1}, "not registered"),
        ({"gen_ai.usage.input_tokens": 1}, "not registered"),
        ({"otelbridge.graph.step": "1"}, "wrong type"),
        ({"otelbridge.run.outcome": "fine"}, "wrong type or value"),
        ({"otelbridge.run.type": "tool"}, "is missing"),
        ({"otelbridge.run.input": "NaN"}, "not JSON"),
        ({"otelbridge.run.name": "字" * 20_001}, "over 60000 bytes"),
    ],
)
def test_the_check_that_every_received_span_passes_can_fail(change, complaint):
    assert violations(RUN) == []
    assert complaint in violations(RUN | change)[0]
