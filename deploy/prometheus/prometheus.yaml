global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: otelbridge-runs
    static_configs: [{targets: ["collector:8889"]}]
  - job_name: otelbridge-collector
    static_configs: [{targets: ["collector:8888"]}]
  - job_name: otelbridge-sidecar
    static_configs: [{targets: ["sidecar:1984"]}]
  - job_name: tempo
    static_configs: [{targets: ["tempo:3200"]}]
