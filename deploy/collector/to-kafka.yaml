# Sends every span to Kafka. All spans of a trace go to one partition, and so to one consumer.
exporters:
  kafka:
    brokers: ${env:KAFKA_BROKERS:-[kafka:9092]}
    traces: {topic: otlp_spans, encoding: otlp_proto}
    partition_traces_by_id: true
    producer:
      required_acks: -1 # all replicas
      compression: zstd
      # Create the topic with max.message.bytes=4194304. One made on demand would refuse a large trace.
      max_message_bytes: 4000000
      allow_auto_topic_creation: false
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s} # never give up
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-2000000000}
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 1s}

service:
  pipelines:
    traces/kafka: {receivers: [forward], exporters: [kafka]}
