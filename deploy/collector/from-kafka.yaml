# Takes spans from Kafka instead of OTLP. Add a file for each destination.
receivers:
  kafka:
    brokers: ${env:KAFKA_BROKERS:-[kafka:9092]}
    traces: {topics: [otlp_spans], encoding: otlp_proto}
    group_id: otelbridge
    initial_offset: earliest
    # An offset moves only once its spans are in the destinations' queues, or can never be read.
    message_marking: {after: true, on_error: false, on_permanent_error: true}
    error_backoff: {enabled: true, initial_interval: 1s, max_interval: 30s, multiplier: 2, max_elapsed_time: 0s}

service:
  pipelines:
    traces: {receivers: [kafka]}
