# Sends structure, timing, usage and cost, but no content, to an OTLP/HTTP backend. Other destinations are unaffected.
processors:
  filter/no_content:
    error_mode: propagate
    trace_conditions:
      - spanevent.name != "exception"

  # Lists what may leave, so an attribute that nobody thought of stays behind. An error stops the batch.
  transform/no_content:
    error_mode: propagate
    trace_statements:
      - context: resource
        statements:
          - keep_matching_keys(resource.attributes,
            "^(service|deployment|telemetry)[.]|^k8s[.][a-z]+[.]name$$|^host[.]name$$")
      - context: scope
        statements:
          - keep_keys(scope.attributes, [])
      - context: span
        statements:
          - >-
            keep_keys(span.attributes, [
            "otelbridge.run.id", "otelbridge.run.name", "otelbridge.run.type", "otelbridge.run.outcome",
            "otelbridge.run.root", "otelbridge.run.parent.id", "otelbridge.run.role", "otelbridge.run.attempt",
            "otelbridge.thread.id", "otelbridge.assistant.id", "otelbridge.project.name", "otelbridge.imported",
            "otelbridge.graph.id", "otelbridge.graph.node", "otelbridge.graph.step", "otelbridge.graph.resumed",
            "otelbridge.checkpoint.id", "otelbridge.checkpoint.namespace", "otelbridge.checkpoint.forked_from",
            "otelbridge.cost.usd", "otelbridge.cache.hit", "otelbridge.feedback.run.id",
            "gen_ai.operation.name", "gen_ai.conversation.id", "gen_ai.agent.id", "gen_ai.agent.name",
            "gen_ai.workflow.name", "gen_ai.provider.name", "gen_ai.output.type", "gen_ai.data_source.id",
            "gen_ai.request.model", "gen_ai.request.temperature", "gen_ai.request.top_p", "gen_ai.request.top_k",
            "gen_ai.request.frequency_penalty", "gen_ai.request.presence_penalty", "gen_ai.request.max_tokens",
            "gen_ai.request.seed", "gen_ai.request.choice.count", "gen_ai.request.stream",
            "gen_ai.request.reasoning.level", "gen_ai.response.id", "gen_ai.response.model",
            "gen_ai.response.finish_reasons", "gen_ai.response.time_to_first_chunk",
            "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.reasoning.output_tokens",
            "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens", "gen_ai.tool.name", "gen_ai.tool.type", "gen_ai.tool.call.id",
            "gen_ai.memory.store.id", "gen_ai.memory.record.count",
            "gen_ai.evaluation.name", "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label",
            "error.type", "http.request.method", "http.route", "http.response.status_code"
            ])
          - set(span.attributes["otelbridge.content.hidden"], ["inputs", "outputs"])
            where scope.name == "otelbridge" and span.attributes["otelbridge.feedback.run.id"] == nil
          - set(span.status.message, "")
          - set(span.status.message, span.attributes["error.type"]) where IsString(span.attributes["error.type"])
          # A link's attributes cannot be edited. Ours have none.
          - set(span.links, nil) where scope.name != "otelbridge"
      - context: spanevent
        statements:
          - keep_keys(spanevent.attributes, ["exception.type"])

exporters:
  otlp_http/no_content:
    endpoint: ${env:NO_CONTENT_ENDPOINT} # without /v1/traces
    headers: ${env:NO_CONTENT_HEADERS:-[]} # such as {authorization: Bearer abc}
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s} # never give up
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-2000000000}
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 1s}

service:
  pipelines:
    traces/no_content:
      receivers: [forward]
      processors: [filter/no_content, transform/no_content]
      exporters: [otlp_http/no_content]
