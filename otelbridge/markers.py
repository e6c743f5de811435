"""The two markers that can stand for a value in a content attribute. docs/content.md is their specification."""

import re

from otelbridge import semconv

REFERENCE = "otelbridge.ref"
CUT = "otelbridge.cut"

ESCAPE = "~"
MARKER_LIKE_KEY = re.compile(r"~*otelbridge\.(?:ref|cut)")
"""A user's own key of this form is written with one more `~` in front."""

SLOTS = {
    "input": semconv.RUN_INPUT,
    "output": semconv.RUN_OUTPUT,
    "prompt": semconv.GEN_AI_INPUT_MESSAGES,
    "reply": semconv.GEN_AI_OUTPUT_MESSAGES,
    "instructions": semconv.GEN_AI_SYSTEM_INSTRUCTIONS,
    "tools": semconv.GEN_AI_TOOL_DEFINITIONS,
    "documents": semconv.GEN_AI_RETRIEVAL_DOCUMENTS,
    "records": semconv.GEN_AI_MEMORY_RECORDS,
}
"""The short names by which references name attributes. A number names an overflow attribute."""
