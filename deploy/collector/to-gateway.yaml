# For the Collector in a pod. It keeps nothing, and answers only once a gateway has the spans on disk.
# A queue here would be stranded when the pod goes: the Collector does not empty a disk queue at shutdown.
exporters:
  otlp_http/gateway:
    endpoint: ${env:GATEWAY_ENDPOINT:-http://otelbridge-gateway:4318}
    compression: zstd
    timeout: 8s # under the sender's 10 s
    retry_on_failure: {enabled: false} # the sender retries, from its spool
    sending_queue: {enabled: false}

service:
  extensions: [health_check]
  pipelines:
    traces/gateway: {receivers: [forward], exporters: [otlp_http/gateway]}
