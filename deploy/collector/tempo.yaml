# Sends every span to Tempo, which needs the limits in ../tempo/tempo.yaml.
exporters:
  otlp_grpc/tempo:
    endpoint: ${env:TEMPO_ENDPOINT:-http://tempo:4317}
    tls: {insecure: true} # an https:// endpoint still gets TLS
    headers: ${env:TEMPO_HEADERS:-[]} # such as {X-Scope-OrgID: agents}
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
    traces/tempo: {receivers: [forward], exporters: [otlp_grpc/tempo]}
