"""The attributes that a run has in common with every other execution of the same step."""

from collections.abc import Callable

from otelbridge import semconv
from otelbridge.mapping.lineage import Standing
from otelbridge.run import STRUCTURAL_TAGS, Run, identifier
from otelbridge.settings import Capture
from otelbridge.span import Attributes

type Likeness = tuple[str, str, str, str | None, int, str | None, tuple[str, ...], str | None, str | None]

_MOST_TAGS = 200


def likeness_of(run: Run, standing: Standing) -> Likeness:
    graph = identifier(run.metadata["graph_id"]) if "graph_id" in run.metadata else None
    outcome, role, attempt, node = standing.outcome, standing.role, standing.attempt, standing.node
    return run.name, run.run_type, outcome, role, attempt, run.project, run.tags, graph, node


def describe_likeness(label: Callable[[str], str], capture: Capture, likeness: Likeness) -> Attributes:
    name, run_type, outcome, role, attempt, project, tags, graph, node = likeness
    attributes: Attributes = {
        semconv.RUN_NAME: label(name),
        semconv.RUN_TYPE: label(run_type),
        semconv.RUN_OUTCOME: outcome,
    }
    if role:
        attributes[semconv.RUN_ROLE] = role
    if attempt > 1:
        attributes[semconv.RUN_ATTEMPT] = attempt
    for attribute, text in (semconv.PROJECT_NAME, project), (semconv.GRAPH_ID, graph), (semconv.GRAPH_NODE, node):
        if text:
            attributes[attribute] = label(text)
    if capture.text and (own := sorted({tag for tag in tags if not tag.startswith(STRUCTURAL_TAGS)})):
        attributes[semconv.RUN_TAGS] = tuple(map(label, own[:_MOST_TAGS]))
    return attributes
