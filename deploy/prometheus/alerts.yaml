# A counter of losses may first appear with the loss itself, which increase() alone would miss.
groups:
  - name: otelbridge-loss
    rules:
      - alert: OtelbridgeDroppingData
        expr: >-
          increase(otelbridge_dropped_total[10m]) > 0
          or (otelbridge_dropped_total > 0 unless last_over_time(otelbridge_dropped_total[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: "Sidecar {{ $labels.instance }} lost data ({{ $labels.reason }}). Its log has the cause."

      # LangSmith's clients try only a few times, and keep nothing on disk.
      - alert: OtelbridgeRefusingRuns
        expr: increase(otelbridge_requests_total{code=~"401|503"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Sidecar {{ $labels.instance }} answers {{ $labels.code }}: 401 for a wrong key, 503 when it is full."

      - alert: OtelbridgeForwardDropping
        expr: increase(otelbridge_forward_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Sidecar {{ $labels.instance }} could not pass requests on to LangSmith."

      # A pod's Collector hands a failure back to the sidecar, which retries.
      - alert: CollectorDroppingSpans
        expr: >-
          increase(otelcol_exporter_send_failed_spans{exporter!="otlp_http/gateway"}[10m]) > 0
          or (otelcol_exporter_send_failed_spans{exporter!="otlp_http/gateway"} > 0
          unless last_over_time(otelcol_exporter_send_failed_spans[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: "The backend of {{ $labels.exporter }} refused spans for good. Check its credentials and limits."

      - alert: TempoDiscardingSpans
        expr: >-
          increase(tempo_discarded_spans_total[10m]) > 0
          or (tempo_discarded_spans_total > 0 unless last_over_time(tempo_discarded_spans_total[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: "Tempo discarded spans ({{ $labels.reason }}). Raise the limit that this names."

      - alert: TempoCuttingContent
        expr: >-
          increase(tempo_distributor_attributes_truncated_total[10m]) > 0
          or (tempo_distributor_attributes_truncated_total > 0
          unless last_over_time(tempo_distributor_attributes_truncated_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Tempo is cutting attributes. Set distributor.max_attribute_bytes to 65536.

      - alert: CollectorDroppingMetrics
        expr: increase(otelcol_deltatocumulative_datapoints{error!=""}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Run metrics are too low ({{ $labels.error }}). Look for a node, tool or assistant named by an id."

  - name: otelbridge-backlog
    rules:
      - alert: OtelbridgeSpoolFilling
        expr: otelbridge_spool_bytes / otelbridge_spool_capacity_bytes > 0.4 # either of its two halves can fill alone
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The spool of sidecar {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

      - alert: CollectorQueueFilling
        expr: otelcol_exporter_queue_size / otelcol_exporter_queue_capacity > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.exporter }} is {{ $value | humanizePercentage }} full."

      - alert: CollectorQueueStalled
        expr: >-
          sum by (instance, exporter) (otelcol_exporter_queue_size) > 0
          unless sum by (instance, exporter) (increase(otelcol_exporter_sent_spans[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Spans are waiting for {{ $labels.exporter }}, and its backend is taking none."

      - alert: CollectorRefusingSpans
        expr: increase(otelcol_receiver_refused_spans[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Collector {{ $labels.instance }} is turning spans away, so senders are spooling them."

      - alert: OtelbridgeTargetDown
        expr: up{job=~"otelbridge-.+"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} ({{ $labels.job }}) does not answer."

  - name: otelbridge-runs
    rules:
      # Like increase(), but it counts a series' first value too: an assistant's first errors start a new series.
      - record: outcome:otelbridge_root_runs:increase10m
        expr: >-
          sum by (service_name, otelbridge_assistant_id, otelbridge_run_outcome) (
          last_over_time(otelbridge_run_duration_seconds_count{otelbridge_run_root="true"}[10m])
          - last_over_time(otelbridge_run_duration_seconds_count{otelbridge_run_root="true"}[1d] offset 10m)
          or last_over_time(otelbridge_run_duration_seconds_count{otelbridge_run_root="true"}[10m]))

      - alert: AssistantErrorRateHigh
        expr: >-
          sum without (otelbridge_run_outcome) (outcome:otelbridge_root_runs:increase10m{otelbridge_run_outcome="error"})
          / (sum without (otelbridge_run_outcome) (outcome:otelbridge_root_runs:increase10m) >= 10) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the traces of assistant {{ $labels.otelbridge_assistant_id }}
            in {{ $labels.service_name }} end in an error.
