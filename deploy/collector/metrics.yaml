# Derives metrics from spans and serves them to Prometheus on port 8889. Use it in one tier only.
processors:
  filter/live:
    trace_conditions:
      - span.attributes["otelbridge.run.id"] == nil and span.attributes["otelbridge.feedback.run.id"] == nil
      - span.attributes["otelbridge.imported"] == true

  transform/labels:
    trace_statements:
      - set(span.attributes["gen_ai.request.model"], span.attributes["gen_ai.response.model"])
        where span.attributes["gen_ai.response.model"] != nil and span.attributes["gen_ai.request.model"] == nil
      # A feedback label can be any text. Only a word or two makes a metric label.
      - set(span.attributes["gen_ai.evaluation.score.label"], "(other)")
        where span.attributes["gen_ai.evaluation.score.label"] != nil
        and not IsMatch(span.attributes["gen_ai.evaluation.score.label"], "^[\\p{L}\\p{M}\\p{So} _-]{1,24}$$")

  # Puts concurrent requests in a row. Otherwise delta_to_cumulative drops the counts that overtake each other.
  batch/in_order: {send_batch_size: 256, timeout: 200ms}

  transform/start:
    metric_statements:
      - set(datapoint.start_time_unix_nano, datapoint.time_unix_nano)

  delta_to_cumulative: {max_stale: 24h, max_streams: 20000}

  # With its start as a label, a counter that begins again is a new series. None ever resets, so totals are exact.
  transform/series:
    metric_statements:
      - context: datapoint
        statements:
          - set(datapoint.attributes["since"], UnixSeconds(datapoint.start_time))
          - set(datapoint.attributes["service.name"], resource.attributes["service.name"])
      - context: resource
        statements:
          - keep_keys(resource.attributes, [])

connectors:
  signal_to_metrics:
    error_mode: ignore
    spans:
      - name: otelbridge.run.duration
        description: Runs of every type
        unit: s
        include_resource_attributes: &service [{key: service.name, default_value: unknown_service}]
        attributes:
          - &assistant {key: otelbridge.assistant.id, default_value: (none)}
          - &outcome {key: otelbridge.run.outcome}
          - {key: otelbridge.run.type}
          - {key: otelbridge.run.root, default_value: false}
        histogram: &duration
          value: Double(span.end_time_unix_nano - span.start_time_unix_nano) / 1000000000.0
          buckets: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900]

      - name: otelbridge.node.duration
        description: Attempts at graph nodes
        unit: s
        conditions: ['span.attributes["otelbridge.run.role"] == "node"']
        include_resource_attributes: *service
        attributes: [*assistant, *outcome, {key: otelbridge.graph.node}]
        histogram: *duration

      - name: otelbridge.tool.duration
        description: Tool calls
        unit: s
        include_resource_attributes: *service
        attributes: [*assistant, *outcome, {key: gen_ai.tool.name}]
        histogram: *duration

      - name: otelbridge.model.duration
        description: Model calls
        unit: s
        include_resource_attributes: *service
        attributes:
          - *assistant
          - *outcome
          - &provider {key: gen_ai.provider.name}
          - &model {key: gen_ai.request.model, default_value: (unknown)}
        histogram: *duration

      - name: otelbridge.model.time_to_first_token
        description: Streamed model calls, until their first chunk
        unit: s
        conditions: ['span.attributes["gen_ai.response.time_to_first_chunk"] != nil']
        <<: &by_model
          include_resource_attributes: *service
          attributes: [*assistant, *provider, *model]
        histogram:
          value: Double(span.attributes["gen_ai.response.time_to_first_chunk"])
          buckets: [0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30, 60]

      - name: otelbridge.input_tokens
        description: Input tokens, cached ones included
        conditions: ['span.attributes["gen_ai.usage.input_tokens"] != nil']
        <<: *by_model
        sum: {value: 'Int(span.attributes["gen_ai.usage.input_tokens"])', monotonic: true}

      - name: otelbridge.output_tokens
        description: Output tokens, reasoning included
        conditions: ['span.attributes["gen_ai.usage.output_tokens"] != nil']
        <<: *by_model
        sum: {value: 'Int(span.attributes["gen_ai.usage.output_tokens"])', monotonic: true}

      - name: otelbridge.cache_read_tokens
        description: Input tokens read from the provider's cache
        conditions: ['span.attributes["gen_ai.usage.cache_read.input_tokens"] != nil']
        <<: *by_model
        sum: {value: 'Int(span.attributes["gen_ai.usage.cache_read.input_tokens"])', monotonic: true}

      - name: otelbridge.cache_write_tokens
        description: Input tokens written to the provider's cache
        conditions: ['span.attributes["gen_ai.usage.cache_write.input_tokens"] != nil']
        <<: *by_model
        sum: {value: 'Int(span.attributes["gen_ai.usage.cache_write.input_tokens"])', monotonic: true}

      - name: otelbridge.reasoning_tokens
        description: Output tokens spent on reasoning
        conditions: ['span.attributes["gen_ai.usage.reasoning.output_tokens"] != nil']
        <<: *by_model
        sum: {value: 'Int(span.attributes["gen_ai.usage.reasoning.output_tokens"])', monotonic: true}

      - name: otelbridge.cost.usd
        description: Cost of model calls
        conditions: ['span.attributes["otelbridge.cost.usd"] != nil']
        <<: *by_model
        sum: {value: 'Double(span.attributes["otelbridge.cost.usd"])', monotonic: true}

      - name: otelbridge.unpriced_calls
        description: Model calls that used tokens at an unknown price
        conditions:
          - span.attributes["otelbridge.cost.usd"] == nil and
            (span.attributes["gen_ai.usage.input_tokens"] != nil or span.attributes["gen_ai.usage.output_tokens"] != nil)
        <<: *by_model
        sum: &count {value: "1", monotonic: true}

      # An interrupt passes through every enclosing node and subgraph. Only the top graph is outside all nodes.
      - name: otelbridge.pauses
        description: Graphs that paused to be resumed
        conditions:
          - span.attributes["otelbridge.run.outcome"] == "interrupted" and
            span.attributes["otelbridge.run.role"] == "graph" and span.attributes["otelbridge.graph.node"] == nil
        include_resource_attributes: *service
        attributes: [*assistant]
        sum: *count

      - name: otelbridge.feedback
        description: Judgements of runs
        include_resource_attributes: *service
        attributes:
          - *assistant
          - &key {key: gen_ai.evaluation.name}
          - {key: gen_ai.evaluation.score.label, optional: true}
        sum: *count

      - name: otelbridge.feedback.score
        description: Scores given to runs
        conditions: ['span.attributes["gen_ai.evaluation.score.value"] != nil']
        include_resource_attributes: *service
        attributes: [*assistant, *key]
        histogram:
          value: Double(span.attributes["gen_ai.evaluation.score.value"])
          buckets: [0, 0.25, 0.5, 0.75, 1]

exporters:
  prometheus:
    endpoint: ${env:STATUS_HOST:-127.0.0.1}:8889
    metric_expiration: 24h
    without_scope_info: true
    translation_strategy: UnderscoreEscapingWithSuffixes

service:
  pipelines:
    traces/metrics:
      receivers: [forward]
      processors: [filter/live, transform/labels, batch/in_order]
      exporters: [signal_to_metrics]
    metrics:
      receivers: [signal_to_metrics]
      processors: [transform/start, delta_to_cumulative, transform/series]
      exporters: [prometheus]
