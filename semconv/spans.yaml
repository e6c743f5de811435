groups:
  - id: span.otelbridge.run
    type: span
    span_kind: internal
    stability: development
    display_name: Any run
    brief: >
      One run, exported once, when final. Named after the run unless a row below applies.
    attributes:
      - {ref: otelbridge.run.id, requirement_level: required}
      - {ref: otelbridge.run.name, requirement_level: required}
      - {ref: otelbridge.run.type, requirement_level: required}
      - {ref: otelbridge.run.outcome, requirement_level: required}
      - ref: otelbridge.thread.id
      - ref: otelbridge.assistant.id
      - ref: gen_ai.conversation.id
      - ref: otelbridge.run.root
      - ref: otelbridge.run.parent.id
      - ref: otelbridge.run.role
      - ref: otelbridge.run.attempt
      - ref: otelbridge.run.tags
      - ref: otelbridge.run.input
      - ref: otelbridge.run.output
      - ref: otelbridge.run.metadata
      - ref: otelbridge.metadata
      - ref: otelbridge.project.name
      - ref: otelbridge.graph.id
      - ref: otelbridge.graph.node
      - ref: otelbridge.graph.step
      - ref: otelbridge.checkpoint.id
      - ref: otelbridge.checkpoint.namespace
      - ref: otelbridge.overflow
      - ref: otelbridge.content.hidden
      - ref: otelbridge.imported
      - ref: error.type

  - id: span.otelbridge.graph
    type: span
    extends: span.otelbridge.run
    span_kind: internal
    stability: development
    display_name: Graph
    brief: >
      `invoke_agent {name}` for an assistant run or a prebuilt agent, else `invoke_workflow {name}`.
    attributes:
      - {ref: otelbridge.run.role, requirement_level: required}
      - {ref: gen_ai.operation.name, requirement_level: required}
      - ref: gen_ai.agent.id
      - ref: gen_ai.agent.name
      - ref: gen_ai.workflow.name
      - ref: otelbridge.graph.interrupts
      - ref: otelbridge.graph.resumed
      - ref: otelbridge.checkpoint.forked_from

  - id: span.otelbridge.model
    type: span
    extends: span.otelbridge.run
    span_kind: client
    stability: development
    display_name: Model call
    brief: >
      `chat {model}`, `text_completion {model}` or `embeddings {model}`.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - ref: gen_ai.request.model
      - ref: gen_ai.request.temperature
      - ref: gen_ai.request.top_p
      - ref: gen_ai.request.top_k
      - ref: gen_ai.request.frequency_penalty
      - ref: gen_ai.request.presence_penalty
      - ref: gen_ai.request.max_tokens
      - ref: gen_ai.request.seed
      - ref: gen_ai.request.choice.count
      - ref: gen_ai.request.stop_sequences
      - ref: gen_ai.request.stream
      - ref: gen_ai.request.reasoning.level
      - ref: gen_ai.output.type
      - ref: gen_ai.response.id
      - ref: gen_ai.response.model
      - ref: gen_ai.response.finish_reasons
      - ref: gen_ai.response.time_to_first_chunk
      - ref: gen_ai.usage.input_tokens
      - ref: gen_ai.usage.output_tokens
      - ref: gen_ai.usage.cache_read.input_tokens
      - ref: gen_ai.usage.cache_write.input_tokens
      - ref: gen_ai.usage.cache_creation.input_tokens
      - ref: gen_ai.usage.reasoning.output_tokens
      - ref: gen_ai.input.messages
      - ref: gen_ai.output.messages
      - ref: gen_ai.system_instructions
      - ref: gen_ai.tool.definitions
      - ref: otelbridge.request.options
      - ref: otelbridge.cost.usd
      - ref: otelbridge.cache.hit

  - id: span.otelbridge.tool
    type: span
    extends: span.otelbridge.run
    span_kind: internal
    stability: development
    display_name: Tool call
    brief: >
      `execute_tool {name}`.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.tool.name, requirement_level: required}
      - ref: gen_ai.tool.type
      - ref: gen_ai.tool.description
      - ref: gen_ai.tool.call.id
      - ref: gen_ai.tool.call.arguments
      - ref: gen_ai.tool.call.result
      - ref: otelbridge.tool.result.json

  - id: span.otelbridge.retrieval
    type: span
    extends: span.otelbridge.run
    span_kind: internal
    stability: development
    display_name: Retrieval
    brief: >
      `retrieval {name}`.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.data_source.id, requirement_level: required}
      - ref: gen_ai.retrieval.query.text
      - ref: gen_ai.retrieval.documents

  - id: span.otelbridge.memory
    type: span
    span_kind: internal
    stability: development
    display_name: Store call
    brief: >
      `search_memory`, `upsert_memory` or `delete_memory`, for a LangGraph Store call inside a run. Not a run.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.memory.store.id, requirement_level: required}
      - ref: otelbridge.thread.id
      - ref: otelbridge.assistant.id
      - ref: gen_ai.conversation.id
      - ref: gen_ai.memory.record.id
      - ref: gen_ai.memory.record.count
      - ref: gen_ai.memory.query.text
      - ref: gen_ai.memory.records
      - ref: otelbridge.store.namespace
      - ref: otelbridge.overflow
      - ref: otelbridge.content.hidden
      - ref: error.type

  - id: span.otelbridge.feedback
    type: span
    span_kind: internal
    stability: development
    display_name: Feedback
    brief: >
      `feedback {key}`, in a trace of its own and linked to the run. Not a run.
    attributes:
      - {ref: otelbridge.feedback.run.id, requirement_level: required}
      - {ref: gen_ai.evaluation.name, requirement_level: required}
      - ref: otelbridge.thread.id
      - ref: otelbridge.assistant.id
      - ref: gen_ai.conversation.id
      - ref: gen_ai.evaluation.score.value
      - ref: gen_ai.evaluation.score.label
      - ref: gen_ai.evaluation.explanation
      - ref: otelbridge.imported
