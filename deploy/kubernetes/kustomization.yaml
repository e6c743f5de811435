# kubectl create secret generic otelbridge --from-literal=api-key="$(openssl rand -hex 24)"
# kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../collector, agent.yaml, gateway.yaml]
images:
  - {name: your-agent, newName: registry.example.com/your-agent, newTag: 1.0.0}
  - {name: otelbridge, newName: registry.example.com/otelbridge, newTag: 0.1.0}
  - {name: otel/opentelemetry-collector-contrib, newTag: 0.165.0}
