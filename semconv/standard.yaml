# Declared here, not imported: no one release of OpenTelemetry's registry holds all of these.
groups:
  - id: registry.standard
    type: attribute_group
    display_name: Standard attributes
    brief: OpenTelemetry's own names, with the meaning that they have on our spans.
    attributes:
      - id: gen_ai.operation.name
        type: string
        stability: development
        brief: "`chat`, `text_completion`, `embeddings`, `execute_tool`, `retrieval`, `invoke_agent`, `invoke_workflow`, `search_memory`, `upsert_memory` or `delete_memory`."
        examples: ["chat"]
      - id: gen_ai.conversation.id
        type: string
        stability: development
        brief: The same as `otelbridge.thread.id`.
        examples: ["t-1"]
      - id: gen_ai.agent.id
        type: string
        stability: development
        brief: The assistant id, on an assistant run.
        examples: ["support"]
      - id: gen_ai.agent.name
        type: string
        stability: development
        brief: The name of an agent's graph.
        examples: ["support"]
      - id: gen_ai.workflow.name
        type: string
        stability: development
        brief: The name of any other graph.
        examples: ["ingest"]
      - id: gen_ai.provider.name
        type: string
        stability: development
        brief: The model's provider.
        examples: ["openai"]
      - id: gen_ai.request.model
        type: string
        stability: development
        brief: The model asked for.
        examples: ["gpt-4o-mini"]
      - id: gen_ai.request.temperature
        type: double
        stability: development
        brief: The temperature.
        examples: [0.2]
      - id: gen_ai.request.top_p
        type: double
        stability: development
        brief: The nucleus sampling threshold.
        examples: [0.9]
      - id: gen_ai.request.top_k
        type: double
        stability: development
        brief: The top-k sampling limit.
        examples: [40.0]
      - id: gen_ai.request.frequency_penalty
        type: double
        stability: development
        brief: The frequency penalty.
        examples: [0.1]
      - id: gen_ai.request.presence_penalty
        type: double
        stability: development
        brief: The presence penalty.
        examples: [0.1]
      - id: gen_ai.request.max_tokens
        type: int
        stability: development
        brief: The limit on output tokens.
        examples: [512]
      - id: gen_ai.request.seed
        type: int
        stability: development
        brief: The seed.
        examples: [7]
      - id: gen_ai.request.choice.count
        type: int
        stability: development
        brief: The number of choices asked for, unless 1.
        examples: [2]
      - id: gen_ai.request.stop_sequences
        type: "string[]"
        stability: development
        brief: The stop sequences.
        examples: [["END"]]
      - id: gen_ai.request.stream
        type: boolean
        stability: development
        brief: True when the reply was streamed.
      - id: gen_ai.request.reasoning.level
        type: string
        stability: development
        brief: The reasoning effort asked for.
        examples: ["low"]
      - id: gen_ai.output.type
        type: string
        stability: development
        brief: "`json` when structured output was asked for."
        examples: ["json"]
      - id: gen_ai.response.id
        type: string
        stability: development
        brief: The provider's id for the reply.
        examples: ["chatcmpl-1"]
      - id: gen_ai.response.model
        type: string
        stability: development
        brief: The model that answered.
        examples: ["gpt-4o-mini-2024-07-18"]
      - id: gen_ai.response.finish_reasons
        type: "string[]"
        stability: development
        brief: Why each choice ended, in the provider's words.
        examples: [["stop"]]
      - id: gen_ai.response.time_to_first_chunk
        type: double
        stability: development
        brief: Seconds until the first streamed chunk.
        examples: [0.31]
      - id: gen_ai.usage.input_tokens
        type: int
        stability: development
        brief: Input tokens, cached ones included.
        examples: [120]
      - id: gen_ai.usage.output_tokens
        type: int
        stability: development
        brief: Output tokens, reasoning included.
        examples: [30]
      - id: gen_ai.usage.cache_read.input_tokens
        type: int
        stability: development
        brief: Input tokens read from the provider's cache.
        examples: [100]
      - id: gen_ai.usage.cache_write.input_tokens
        type: int
        stability: development
        brief: Input tokens written to the provider's cache.
        examples: [20]
      - id: gen_ai.usage.cache_creation.input_tokens
        type: int
        stability: development
        brief: The same as `cache_write`, under the older name that Jaeger reads.
        examples: [20]
      - id: gen_ai.usage.reasoning.output_tokens
        type: int
        stability: development
        brief: Output tokens spent on reasoning.
        examples: [12]
      - id: gen_ai.input.messages
        type: string
        stability: development
        brief: The prompt, as a JSON array of GenAI messages.
        examples: ["[]"]
      - id: gen_ai.output.messages
        type: string
        stability: development
        brief: The reply, as a JSON array with one GenAI message per choice.
        examples: ["[]"]
      - id: gen_ai.system_instructions
        type: string
        stability: development
        brief: Instructions given apart from the messages, as a JSON array of parts.
        examples: ["[]"]
      - id: gen_ai.tool.definitions
        type: string
        stability: development
        brief: The tools offered to the model, as a JSON array.
        examples: ["[]"]
      - id: gen_ai.tool.name
        type: string
        stability: development
        brief: The tool's name.
        examples: ["lookup_order"]
      - id: gen_ai.tool.type
        type: string
        stability: development
        brief: Always `function`.
        examples: ["function"]
      - id: gen_ai.tool.description
        type: string
        stability: development
        brief: The tool's description.
        examples: ["Finds an order."]
      - id: gen_ai.tool.call.id
        type: string
        stability: development
        brief: The id that the model gave the call.
        examples: ["call_1"]
      - id: gen_ai.tool.call.arguments
        type: string
        stability: development
        brief: The arguments as JSON.
        examples: ["{\"order\":\"A7\"}"]
      - id: gen_ai.tool.call.result
        type: string
        stability: development
        brief: The result. See `otelbridge.tool.result.json`.
        examples: ["shipped"]
      - id: gen_ai.data_source.id
        type: string
        stability: development
        brief: The retriever's name.
        examples: ["policies"]
      - id: gen_ai.retrieval.query.text
        type: string
        stability: development
        brief: The query.
        examples: ["refund policy"]
      - id: gen_ai.retrieval.documents
        type: string
        stability: development
        brief: A JSON array of `{id, score, content, metadata}`, each key where known.
        examples: ["[]"]
      - id: gen_ai.memory.store.id
        type: string
        stability: development
        brief: The Store's class.
        examples: ["InMemoryStore"]
      - id: gen_ai.memory.record.id
        type: string
        stability: development
        brief: The key read, written or deleted.
        examples: ["address"]
      - id: gen_ai.memory.record.count
        type: int
        stability: development
        brief: How many records were read or written.
        examples: [1]
      - id: gen_ai.memory.query.text
        type: string
        stability: development
        brief: The query of a Store search.
        examples: ["where do they live"]
      - id: gen_ai.memory.records
        type: string
        stability: development
        brief: A JSON array of `{id, namespace, content, score}`.
        examples: ["[]"]
      - id: gen_ai.evaluation.name
        type: string
        stability: development
        brief: The feedback's key.
        examples: ["helpful"]
      - id: gen_ai.evaluation.score.value
        type: double
        stability: development
        brief: The score.
        examples: [0.8]
      - id: gen_ai.evaluation.score.label
        type: string
        stability: development
        brief: The label.
        examples: ["good"]
      - id: gen_ai.evaluation.explanation
        type: string
        stability: development
        brief: The comment.
        examples: ["Wrong address."]
      - id: error.type
        type: string
        stability: development
        brief: The class of the exception that failed the run.
        examples: ["TimeoutError"]
      - id: exception.type
        type: string
        stability: development
        brief: On the `exception` event, the same as `error.type`.
        examples: ["TimeoutError"]
      - id: exception.message
        type: string
        stability: development
        brief: On the `exception` event, its message.
        examples: ["timed out"]
      - id: exception.stacktrace
        type: string
        stability: development
        brief: On the `exception` event, its stack.
        examples: ["Traceback ..."]
