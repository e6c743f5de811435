# Tempo 3 on one machine. docs/deployment.md lists the settings that an existing Tempo needs.
server:
  http_listen_port: 3200

distributor:
  max_attribute_bytes: 65536 # the default, 2048, cuts prompts without an error
  receivers:
    otlp:
      protocols:
        grpc: {endpoint: "0.0.0.0:4317"}
        http: {endpoint: "0.0.0.0:4318"}

overrides:
  defaults:
    global:
      max_bytes_per_trace: 15000000 # under the 16 MiB of Tempo's internal messages

# Spans that arrive late, after an outage or from an import, are then still found at their own time.
live_store:
  wal: {ingestion_time_range_slack: 336h}

storage:
  trace:
    backend: local
    local: {path: /var/tempo/blocks}
    wal: {path: /var/tempo/wal, ingestion_time_range_slack: 336h}
    block:
      parquet_dedicated_columns:
        - {scope: span, type: string, name: otelbridge.thread.id}
        - {scope: span, type: string, name: otelbridge.assistant.id}
        - {scope: span, type: string, name: otelbridge.run.type}
        - {scope: span, type: string, name: otelbridge.run.outcome}
        - {scope: span, type: string, name: otelbridge.run.id}

usage_report:
  reporting_enabled: false
