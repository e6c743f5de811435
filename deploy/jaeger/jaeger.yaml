# Jaeger 2.12 or later, on one machine, keeping spans on disk for two weeks.
extensions:
  jaeger_storage:
    backends:
      main:
        badger:
          ephemeral: false
          directories: {keys: /var/lib/jaeger/keys, values: /var/lib/jaeger/values}
          ttl: {spans: 336h}
  jaeger_query:
    storage: {traces: main}
    ui: {config_file: /etc/jaeger/ui.json}
    enable_tracing: false # of Jaeger's own queries
    http: {endpoint: "0.0.0.0:16686"}
    grpc: {endpoint: "127.0.0.1:16685"}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

exporters:
  jaeger_storage_exporter: {trace_storage: main}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    # No batch processor, so that Jaeger acknowledges only what it has stored.
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}
