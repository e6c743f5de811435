groups:
  - id: registry.otelbridge.run
    type: attribute_group
    display_name: Runs
    brief: What a run is, where it belongs and how it ended.
    attributes:
      - id: otelbridge.run.id
        type: string
        stability: development
        brief: The run's UUID.
        examples: ["01a2d6e8-ee86-7649-9b8a-85201d400d6e"]
      - id: otelbridge.run.name
        type: string
        stability: development
        brief: The run's own name.
        examples: ["lookup_order"]
      - id: otelbridge.run.type
        type:
          members:
            - {id: llm, value: llm, stability: development, brief: "A model call."}
            - {id: chain, value: chain, stability: development, brief: "A graph, node or any other step."}
            - {id: tool, value: tool, stability: development, brief: "A tool call."}
            - {id: retriever, value: retriever, stability: development, brief: "A document search."}
            - {id: embedding, value: embedding, stability: development, brief: "An embedding call."}
            - {id: prompt, value: prompt, stability: development, brief: "A prompt template."}
            - {id: parser, value: parser, stability: development, brief: "An output parser."}
        stability: development
        brief: LangSmith's run type.
      - id: otelbridge.run.outcome
        type:
          members:
            - {id: success, value: success, stability: development, brief: "It finished, or handed off to a parent graph."}
            - {id: error, value: error, stability: development, brief: "It failed."}
            - {id: interrupted, value: interrupted, stability: development, brief: "It paused, to be resumed."}
            - {id: cancelled, value: cancelled, stability: development, brief: "It was cancelled, or its stream was closed."}
            - {id: incomplete, value: incomplete, stability: development, brief: "Its end never came."}
        stability: development
        brief: How the run ended. Only `error` sets the span's status.
      - id: otelbridge.run.root
        type: boolean
        stability: development
        brief: True on a trace's top run, also under a span of the application.
      - id: otelbridge.run.parent.id
        type: string
        stability: development
        brief: The parent run's UUID, where a span of the application sits between the two.
        examples: ["01a2d6e8-ee86-7649-9b8a-85201d400d6e"]
      - id: otelbridge.run.role
        type:
          members:
            - {id: graph, value: graph, stability: development, brief: "A graph or subgraph."}
            - {id: node, value: node, stability: development, brief: "A node, or a task of the functional API."}
        stability: development
        brief: The run's place in LangGraph, from structure and never from its name.
      - id: otelbridge.run.attempt
        type: int
        stability: development
        brief: 2, 3 and so on for a retry. Absent on the first attempt.
        examples: [2]
      - id: otelbridge.run.tags
        type: "string[]"
        stability: development
        brief: The run's tags, less those that LangChain uses for structure.
        examples: [["beta"]]
      - id: otelbridge.thread.id
        type: string
        stability: development
        brief: "The conversation: the first of `thread_id`, `session_id` and `conversation_id`. Never invented."
        examples: ["t-1"]
      - id: otelbridge.assistant.id
        type: string
        stability: development
        brief: The assistant that the run belongs to.
        examples: ["support"]
      - id: otelbridge.project.name
        type: string
        stability: development
        brief: The LangSmith project.
        examples: ["shop"]
      - id: otelbridge.metadata
        type: "template[any]"
        stability: development
        brief: One metadata entry. Scalars keep their type; other values are JSON.
        examples: ["eu"]
      - id: otelbridge.run.metadata
        type: string
        stability: development
        brief: A JSON object of the metadata entries that were too many or too long for attributes of their own.
        examples: ["{\"note\":\"...\"}"]
      - id: otelbridge.imported
        type: boolean
        stability: development
        brief: True on spans made from export files, which live metrics leave out.

  - id: registry.otelbridge.graph
    type: attribute_group
    display_name: Graphs
    brief: Where in a LangGraph execution a run took place.
    attributes:
      - id: otelbridge.graph.id
        type: string
        stability: development
        brief: The graph's id on a LangGraph server.
        examples: ["agent"]
      - id: otelbridge.graph.node
        type: string
        stability: development
        brief: The node that the run is, or is inside.
        examples: ["tools"]
      - id: otelbridge.graph.step
        type: int
        stability: development
        brief: The super-step. It keeps counting across a thread's turns.
        examples: [3]
      - id: otelbridge.graph.interrupts
        type: string
        stability: development
        brief: A JSON array of the values that a paused graph is waiting on.
        examples: ["[\"Approve?\"]"]
      - id: otelbridge.graph.resumed
        type: boolean
        stability: development
        brief: True on a graph that continues from a checkpoint instead of taking new input.
      - id: otelbridge.checkpoint.id
        type: string
        stability: development
        brief: The checkpoint that a node started from, or that a graph ended on.
        examples: ["1f0a5c1e-7b1c-6d2e-8001-0242ac120002"]
      - id: otelbridge.checkpoint.namespace
        type: string
        stability: development
        brief: The task's checkpoint namespace. A retried or resumed node keeps it.
        examples: ["tools:5d1b0e3c"]
      - id: otelbridge.checkpoint.forked_from
        type: string
        stability: development
        brief: The earlier checkpoint that a graph was started from.
        examples: ["1f0a5c1e-7b1c-6d2e-8000-0242ac120002"]
      - id: otelbridge.store.namespace
        type: string
        stability: development
        brief: The namespace of a Store call, joined by dots.
        examples: ["users.42"]

  - id: registry.otelbridge.content
    type: attribute_group
    display_name: Content and cost
    brief: Values with no home in the GenAI conventions.
    attributes:
      - id: otelbridge.run.input
        type: string
        stability: development
        brief: The run's input as JSON.
        examples: ["{\"question\":\"Where is A7?\"}"]
      - id: otelbridge.run.output
        type: string
        stability: development
        brief: The run's output as JSON.
        examples: ["{\"answer\":\"Shipped.\"}"]
      - id: otelbridge.request.options
        type: string
        stability: development
        brief: A JSON object of a model call's `tool_choice`, `parallel_tool_calls` and `response_format`, where set.
        examples: ['{"tool_choice":"required"}']
      - id: otelbridge.overflow
        type: "template[string]"
        stability: development
        brief: JSON that did not fit in another attribute of this span, which refers to it by number.
        examples: ["[]"]
      - id: otelbridge.tool.result.json
        type: boolean
        stability: development
        brief: True when `gen_ai.tool.call.result` is JSON rather than the tool's own text.
      - id: otelbridge.content.hidden
        type: "string[]"
        stability: development
        brief: Which of `inputs` and `outputs` were not captured, by setting.
        examples: [["inputs"]]
      - id: otelbridge.cost.usd
        type: double
        stability: development
        brief: A model call's reported cost, else its price from the catalogue. Absent for an unknown model.
        examples: [0.0021]
      - id: otelbridge.cache.hit
        type: boolean
        stability: development
        brief: True when LangChain's cache answered. Such a call has no tokens and costs 0.

  - id: registry.otelbridge.feedback
    type: attribute_group
    display_name: Feedback
    brief: A judgement of a run.
    attributes:
      - id: otelbridge.feedback.run.id
        type: string
        stability: development
        brief: The UUID of the run that was judged.
        examples: ["01a2d6e8-ee86-7649-9b8a-85201d400d6e"]
