# What every Collector needs. Add a file for each destination:
#   otelcol-contrib --config base.yaml --config metrics.yaml --config jaeger.yaml
# There is no `batch` processor on the way to a destination: it would acknowledge spans that are only in memory.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:OTLP_HOST:-127.0.0.1}:4318

processors:
  # Refuses with an error that senders retry. The percentages are of the container's limit.
  memory_limiter: {check_interval: 1s, limit_percentage: 80, spike_limit_percentage: 20}

connectors:
  forward:

extensions:
  health_check:
    endpoint: ${env:STATUS_HOST:-127.0.0.1}:13133
  file_storage:
    directory: ${env:QUEUE_DIR:-/var/lib/otelcol}
    create_directory: true
    fsync: true
    compaction: # gives the disk back after an outage
      directory: ${env:QUEUE_DIR:-/var/lib/otelcol}
      on_rebound: true
      cleanup_on_start: true

service:
  extensions: [health_check, file_storage]
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [forward]}
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:STATUS_HOST:-127.0.0.1}
                port: 8888
                without_type_suffix: true
                without_units: true
