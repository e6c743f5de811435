# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy system raises nothing
    interval: 1m
    input_series:
      - {series: 'otelbridge_dropped_total{reason="spool_full"}', values: 0x30}
      - {series: otelbridge_forward_dropped_total, values: 0x30}
      - {series: 'otelbridge_requests_total{code="202"}', values: 0+50x30}
      - {series: otelbridge_spool_bytes, values: 10x30}
      - {series: otelbridge_spool_capacity_bytes, values: 100x30}
      - {series: 'otelcol_exporter_queue_size{exporter="kafka"}', values: 10x30}
      - {series: 'otelcol_exporter_queue_capacity{exporter="kafka"}', values: 100x30}
      - {series: 'otelcol_exporter_sent_spans{exporter="kafka"}', values: 0+50x30}
      - {series: 'otelcol_exporter_send_failed_spans{exporter="otlp_http/gateway"}', values: 1+1x30}
      - {series: otelcol_receiver_refused_spans, values: 0x30}
      - {series: otelcol_deltatocumulative_datapoints, values: 0+50x30}
      - {series: 'up{job="otelbridge-sidecar"}', values: 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each loss raises its alert, also the first, and only for a while
    interval: 1m
    input_series:
      - {series: 'otelbridge_dropped_total{reason="spool_full"}', values: _x10 3x30}
      - {series: 'otelbridge_dropped_total{reason="rejected"}', values: 0x10 3x30}
      - {series: otelbridge_forward_dropped_total, values: 0x10 3x30}
      - {series: 'otelbridge_requests_total{code="503"}', values: 0x10 3x30}
      - {series: 'otelcol_exporter_send_failed_spans{exporter="kafka"}', values: _x10 3x30}
      - {series: 'otelcol_deltatocumulative_datapoints{error="limit"}', values: _x10 1 3x30}
      - {series: tempo_discarded_spans_total, values: _x10 3x30}
      - {series: tempo_distributor_attributes_truncated_total, values: _x10 3x30}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="OtelbridgeDroppingData"}', value: 2}
          - {labels: '{alertname="OtelbridgeForwardDropping"}', value: 1}
          - {labels: '{alertname="OtelbridgeRefusingRuns"}', value: 1}
          - {labels: '{alertname="CollectorDroppingSpans"}', value: 1}
          - {labels: '{alertname="CollectorDroppingMetrics"}', value: 1}
          - {labels: '{alertname="TempoDiscardingSpans"}', value: 1}
          - {labels: '{alertname="TempoCuttingContent"}', value: 1}
      - {expr: *firing, eval_time: 30m, exp_samples: []}

  - name: a backlog raises its alerts
    interval: 1m
    input_series:
      - {series: otelbridge_spool_bytes, values: 0+5x20}
      - {series: otelbridge_spool_capacity_bytes, values: 100x20}
      - {series: 'otelcol_exporter_queue_size{exporter="kafka"}', values: 0+5x20}
      - {series: 'otelcol_exporter_queue_capacity{exporter="kafka"}', values: 100x20}
      - {series: 'otelcol_exporter_sent_spans{exporter="kafka"}', values: 50x20}
      - {series: otelcol_receiver_refused_spans, values: 0+5x20}
      - {series: 'up{job="otelbridge-sidecar"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="OtelbridgeSpoolFilling"}', value: 1}
          - {labels: '{alertname="CollectorQueueFilling"}', value: 1}
          - {labels: '{alertname="CollectorQueueStalled"}', value: 1}
          - {labels: '{alertname="CollectorRefusingSpans"}', value: 1}
          - {labels: '{alertname="OtelbridgeTargetDown"}', value: 1}

  - name: the error rate counts a first burst of errors, but neither pauses nor a handful of traces
    interval: 1m
    input_series:
      - series: otelbridge_run_duration_seconds_count{service_name="shop", otelbridge_assistant_id="failing", otelbridge_run_root="true", otelbridge_run_outcome="success"}
        values: 0+3x30
      - series: otelbridge_run_duration_seconds_count{service_name="shop", otelbridge_assistant_id="failing", otelbridge_run_root="true", otelbridge_run_outcome="error"}
        values: _x15 10x15
      - series: otelbridge_run_duration_seconds_count{service_name="shop", otelbridge_assistant_id="pausing", otelbridge_run_root="true", otelbridge_run_outcome="interrupted"}
        values: 0+9x30
      - series: otelbridge_run_duration_seconds_count{service_name="shop", otelbridge_assistant_id="quiet", otelbridge_run_root="true", otelbridge_run_outcome="error"}
        values: _x15 2x15
    alert_rule_test:
      - alertname: AssistantErrorRateHigh
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: shop, otelbridge_assistant_id: failing}
            exp_annotations: {summary: 25% of the traces of assistant failing in shop end in an error.}
      - {alertname: AssistantErrorRateHigh, eval_time: 28m, exp_alerts: []}
