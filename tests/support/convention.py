"""Checks a span against the registry in semconv/."""

import json

from otelbridge import markers
from scripts.generate_semconv import attributes, groups, is_template

ATTRIBUTES = attributes()
SPANS = {group["id"].removeprefix("span.otelbridge."): group for group in groups("span")}
TEMPLATES = tuple(f"{name}." for name, attribute in ATTRIBUTES.items() if is_template(attribute))
TYPES = {"string": str, "int": int, "double": float, "boolean": bool, "string[]": list}
JSON_VALUED = {*markers.SLOTS.values(), "gen_ai.tool.call.arguments", "otelbridge.run.metadata"}
KIND_OF_RUN = {"llm": "model", "embedding": "model", "tool": "tool", "retriever": "retrieval"}


def kind_of(found):
    if "otelbridge.feedback.run.id" in found:
        return "feedback"
    if str(found.get("gen_ai.operation.name")).endswith("_memory"):
        return "memory"
    return (
        "graph"
        if found.get("otelbridge.run.role") == "graph"
        else KIND_OF_RUN.get(found.get("otelbridge.run.type"), "run")
    )


def violations(found, limit=60_000):
    """What is wrong with a span's attributes, as a list of sentences."""
    span = SPANS[kind_of(found)]
    listed = span["attributes"] + (SPANS["run"]["attributes"] if "extends" in span else [])
    required = {each["ref"] for each in listed if each.get("requirement_level") == "required"}
    problems = [f"{name} is missing" for name in required - found.keys()]
    for key, value in found.items():
        name = next((prefix[:-1] for prefix in TEMPLATES if key.startswith(prefix)), key)
        if name not in {each["ref"] for each in listed}:
            problems.append(f"{key} is not registered for {span['id']}")
        elif not has_type(value, ATTRIBUTES[name]["type"]):
            problems.append(f"{key} has the wrong type or value: {value!r}")
        elif isinstance(value, str) and len(value.encode()) > limit:
            problems.append(f"{key} is over {limit} bytes")
        elif (key in JSON_VALUED or name == "otelbridge.overflow") and not is_json(value):
            problems.append(f"{key} is not JSON")
    return problems


def has_type(value, declared):
    if isinstance(declared, dict):
        return value in [member["value"] for member in declared["members"]]
    declared = declared.removeprefix("template[").removesuffix("]") if declared.startswith("template") else declared
    if declared == "string[]" and not all(type(item) is str for item in value):
        return False
    return declared == "any" or type(value) is TYPES[declared]


def is_json(text):
    try:
        json.loads(text, parse_constant=lambda constant: int(constant), parse_int=str)
    except ValueError:
        return False
    return True
