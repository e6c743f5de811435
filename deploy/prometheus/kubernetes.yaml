# Scrape jobs for the pods of ../kubernetes, found by the names of their ports. Merge them into your Prometheus.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: otelbridge-runs
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: run-metrics}
  - job_name: otelbridge-collector
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: otelcol-metrics}
  - job_name: otelbridge-sidecar
    kubernetes_sd_configs: [{role: pod}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: bridge-metrics}
