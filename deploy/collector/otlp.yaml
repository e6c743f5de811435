# Sends every span to any backend that takes OTLP over HTTP.
exporters:
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT} # without /v1/traces
    headers: ${env:BACKEND_HEADERS:-[]} # such as {authorization: Bearer abc}
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s} # never give up
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:QUEUE_BYTES:-2000000000}
      batch: {sizer: bytes, min_size: 1000000, max_size: 3000000, flush_timeout: 1s}

service:
  pipelines:
    traces/backend: {receivers: [forward], exporters: [otlp_http/backend]}
