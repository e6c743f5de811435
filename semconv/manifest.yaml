# The version in this URL is the version of the span format, references and cut markers included.
schema_url: https://otelbridge.invalid/schemas/1.0.0
description: Runs, traces and threads of LangChain and LangGraph agents as spans.
stability: development
