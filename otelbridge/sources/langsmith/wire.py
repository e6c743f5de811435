"""The members of a client's records that spans are made from. A fifth of what is sent need never be decoded."""

from typing import TypedDict

from otelbridge.run import Json


class Extra(TypedDict, total=False):
    metadata: Json
    invocation_params: Json
    tool_call_id: Json


class Wire(TypedDict, total=False):
    id: Json
    start_time: Json
    parent_run_id: Json
    tags: Json
    dotted_order: Json
    trace_id: Json
    session_name: Json
    name: Json
    run_type: Json
    end_time: Json
    inputs: Json
    outputs: Json
    extra: Extra | None
    operation: Json
    address: Json
    status: Json
    error: Json
    events: Json
    first_token_time: Json
    attachment_list: Json

    # Feedback
    run_id: Json
    key: Json
    score: Json
    value: Json
    comment: Json
    created_at: Json
