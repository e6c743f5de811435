apiVersion: 1
providers:
  - name: otelbridge
    folder: otelbridge
    type: file
    options: {path: /etc/grafana/dashboards}
