"""Writes the Python constants and the reference page from the registry in semconv/."""

from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Generated from semconv/ by scripts/generate_semconv.py. Do not edit."


def groups(kind):
    files = sorted((ROOT / "semconv").glob("*.yaml"))
    found = [group for file in files for group in yaml.safe_load(file.read_text()).get("groups", [])]
    return [group for group in found if group["type"] == kind]


def attributes():
    return {attribute["id"]: attribute for group in groups("attribute_group") for attribute in group["attributes"]}


def is_template(attribute):
    return str(attribute["type"]).startswith("template[")


def constants():
    schema_url = yaml.safe_load((ROOT / "semconv/manifest.yaml").read_text())["schema_url"]
    lines = [f'"""Attribute names. {NOTICE}"""', "", f'SCHEMA_URL = "{schema_url}"', ""]
    for name, attribute in attributes().items():
        constant = name.removeprefix("otelbridge.").replace(".", "_").upper()
        lines.append(f'{constant}_PREFIX = "{name}."' if is_template(attribute) else f'{constant} = "{name}"')
    return "\n".join(lines) + "\n"


def attribute_row(attribute):
    name, kind, brief = attribute["id"], attribute["type"], attribute["brief"]
    if isinstance(kind, dict):
        brief += "".join(f"<br>`{member['value']}`: {member['brief']}" for member in kind["members"])
        kind = "string"
    elif is_template(attribute):
        name, kind = f"{name}.<key>", kind.removeprefix("template[").removesuffix("]")
    return f"| `{name}` | {kind} | {brief} |"


def span_row(span):
    required = [f"`{each['ref']}`" for each in span["attributes"] if each.get("requirement_level") == "required"]
    return f"| {span['display_name']} | {span['brief'].strip()} | {span['span_kind']} | {', '.join(required)} |"


def reference_page():
    lines = [f"<!-- {NOTICE} -->", "# The convention", ""]
    lines += ["[Concepts](concepts.md) gives the rules behind these names, and [Content](content.md) the JSON values."]
    lines += ["", "## Spans", "", "| Span | Name | Kind | Required |", "|---|---|---|---|"]
    lines += map(span_row, groups("span"))
    for group in groups("attribute_group"):
        lines += ["", f"## {group['display_name']}", "", group["brief"], ""]
        lines += ["| Attribute | Type | Meaning |", "|---|---|---|", *map(attribute_row, group["attributes"])]
    return "\n".join(lines) + "\n"


GENERATED = {ROOT / "otelbridge/semconv.py": constants, ROOT / "docs/convention.md": reference_page}

if __name__ == "__main__":
    for path, generate in GENERATED.items():
        path.write_text(generate())
