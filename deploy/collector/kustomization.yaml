# These files as a ConfigMap, for ../kubernetes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: otelbridge-collector
    files:
      - base.yaml
      - from-kafka.yaml
      - jaeger.yaml
      - metrics.yaml
      - no-content.yaml
      - otlp.yaml
      - tempo.yaml
      - to-gateway.yaml
      - to-kafka.yaml
