# Your application with otelbridge and a Collector as native sidecars (Kubernetes 1.29 or later).
#
# Sidecars start in the order listed and stop in reverse, after the application. So the application flushes into
# otelbridge, otelbridge drains into the Collector, and the Collector, which holds nothing, stops last.
# A StatefulSet gives the spool a volume that outlives the pod, in case the gateways are down at that moment.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
    spec:
      terminationGracePeriodSeconds: 90 # for all three containers, one after another
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: collector
          image: otel/opentelemetry-collector-contrib
          restartPolicy: Always
          args: [--config=/etc/otelcol/base.yaml, --config=/etc/otelcol/to-gateway.yaml]
          env:
            - {name: STATUS_HOST, value: "0.0.0.0"} # OTLP stays on the pod's loopback
            - {name: GOMEMLIMIT, value: 150MiB}
          ports:
            - {name: otelcol-metrics, containerPort: 8888}
          startupProbe: {httpGet: {path: /, port: 13133}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /, port: 13133}, timeoutSeconds: 5}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext: &restricted
            runAsNonRoot: true
            runAsUser: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: collector-config, mountPath: /etc/otelcol, readOnly: true}

        - name: otelbridge
          image: otelbridge
          restartPolicy: Always
          args: [serve, --host, "0.0.0.0"] # probes and Prometheus come from outside the pod
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://127.0.0.1:4318"}
            - {name: OTEL_SERVICE_NAME, value: agent}
            - name: OTELBRIDGE_API_KEY
              valueFrom: &api-key {secretKeyRef: {name: otelbridge, key: api-key}}
          ports:
            - {name: bridge-metrics, containerPort: 1984}
          # No readiness probe: trouble with tracing must not take the application out of service.
          startupProbe: {httpGet: {path: /healthz, port: 1984}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: 1984}, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext: *restricted
          volumeMounts:
            - {name: spool, mountPath: /var/lib/otelbridge}
            - {name: tmp, mountPath: /tmp}

      containers:
        - name: app
          image: your-agent
          env:
            # For LangSmith's clients. Loopback keeps a run's post and patch on the same sidecar.
            - {name: LANGSMITH_TRACING, value: "true"}
            - {name: LANGSMITH_ENDPOINT, value: "http://127.0.0.1:1984"}
            - {name: LANGSMITH_API_KEY, valueFrom: *api-key}
            # For the application's other spans.
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://127.0.0.1:4318"}
            - {name: OTEL_SERVICE_NAME, value: agent}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}

      volumes:
        - {name: collector-config, configMap: {name: otelbridge-collector}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 4Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: agent}
