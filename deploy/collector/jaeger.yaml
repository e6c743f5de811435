# Sends every span to Jaeger.
processors:
  # Jaeger's search needs the service, but its link patterns cannot read `service.name`.
  transform/jaeger_links:
    trace_statements:
      - set(resource.attributes["service"], resource.attributes["service.name"])
        where resource.attributes["service"] == nil

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-http://jaeger:4317}
    tls: {insecure: true} # an https:// endpoint still gets TLS
    compression: none
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s} # never give up
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-2000000000}
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 1s}

service:
  pipelines:
    traces/jaeger: {receivers: [forward], processors: [transform/jaeger_links], exporters: [otlp_grpc/jaeger]}
