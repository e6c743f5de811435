# Collectors that queue on disk, derive the metrics and talk to the backends. Any of them can take any span.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: otelbridge-gateway
spec:
  serviceName: otelbridge-gateway
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: otelbridge-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otelbridge-gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: otelbridge-gateway}
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib
          args:
            - --config=/etc/otelcol/base.yaml
            - --config=/etc/otelcol/metrics.yaml
            - --config=/etc/otelcol/jaeger.yaml
          env:
            - {name: JAEGER_ENDPOINT, value: "http://jaeger:4317"}
            - {name: OTLP_HOST, value: "0.0.0.0"}
            - {name: STATUS_HOST, value: "0.0.0.0"}
            - {name: GOMEMLIMIT, value: 600MiB}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: otelcol-metrics, containerPort: 8888}
            - {name: run-metrics, containerPort: 8889}
          startupProbe: {httpGet: {path: /, port: 13133}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /, port: 13133}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /, port: 13133}, timeoutSeconds: 5, failureThreshold: 6}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: collector-config, mountPath: /etc/otelcol, readOnly: true}
            - {name: queue, mountPath: /var/lib/otelcol}
      volumes:
        - {name: collector-config, configMap: {name: otelbridge-collector}}
  volumeClaimTemplates:
    - metadata: {name: queue}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: otelbridge-gateway
spec:
  selector: {app.kubernetes.io/name: otelbridge-gateway}
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
    - {name: otlp-http, port: 4318}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: otelbridge-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: otelbridge-gateway}
