# Everything, with a demo that fills it:       docker compose up --wait
# Only the sidecar and a Collector, for a backend that you have:
#   BACKEND_ENDPOINT=https://otlp.example.com docker compose --profile bridge up --wait
name: otelbridge

x-service: &service
  profiles: ["", full] # "" is the profile in force when none is named
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  cap_drop: [ALL]
  depends_on: &after-setup
    setup: {condition: service_completed_successfully}

x-otelbridge: &otelbridge
  <<: *service
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true

x-probe: &probe {interval: 10s, timeout: 5s, retries: 6, start_period: 90s}

x-collector: &collector
  <<: *service
  image: otel/opentelemetry-collector-contrib:0.165.0
  environment: &collector-environment
    OTLP_HOST: "0.0.0.0"
    STATUS_HOST: "0.0.0.0"
    GOMEMLIMIT: 600MiB
  mem_limit: 1g
  stop_grace_period: 40s
  volumes: ["./deploy/collector:/etc/otelcol:ro", "collector:/var/lib/otelcol", "probe:/probe:ro"]
  healthcheck:
    <<: *probe
    test: [CMD, /probe/busybox, wget, -qO/dev/null, "http://127.0.0.1:13133/"]

services:
  # Gives the volumes to the images' user, and lends busybox to the images that have nothing to check their health with.
  setup:
    image: busybox:1.37.0-musl
    command: [sh, -c, "chown 10001:10001 /volumes/* && cp -f /bin/busybox /probe/"]
    network_mode: none
    volumes: ["collector:/volumes/collector", "jaeger:/volumes/jaeger", "tempo:/volumes/tempo", "probe:/probe"]

  sidecar:
    <<: *otelbridge
    profiles: ["", full, bridge]
    command: [serve, --host, "0.0.0.0"]
    environment:
      OTELBRIDGE_API_KEY: ${OTELBRIDGE_API_KEY:-local}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    ports: ["127.0.0.1:1984:1984"]
    volumes: ["sidecar:/var/lib/otelbridge", "probe:/probe:ro"]
    stop_grace_period: 40s
    depends_on: # and so it stops first, and drains into a Collector that is still there
      <<: *after-setup
      collector: {condition: service_healthy, required: false}
      bridge-collector: {condition: service_healthy, required: false}
    healthcheck:
      <<: *probe
      test: [CMD, /probe/busybox, wget, -qO/dev/null, "http://127.0.0.1:1984/readyz"]

  collector:
    <<: *collector
    command:
      - --config=/etc/otelcol/base.yaml
      - --config=/etc/otelcol/metrics.yaml
      - --config=/etc/otelcol/jaeger.yaml
      - --config=/etc/otelcol/tempo.yaml
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]

  bridge-collector:
    <<: *collector
    profiles: [bridge]
    command:
      - --config=/etc/otelcol/base.yaml
      - --config=/etc/otelcol/metrics.yaml
      - --config=/etc/otelcol/otlp.yaml
    environment:
      <<: *collector-environment
      BACKEND_ENDPOINT: ${BACKEND_ENDPOINT:-}
      BACKEND_HEADERS: ${BACKEND_HEADERS:-[]}
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318", "127.0.0.1:8888:8888", "127.0.0.1:8889:8889"]
    networks:
      default: {aliases: [collector]}
    extra_hosts: ["host.docker.internal:host-gateway"]

  jaeger:
    <<: *service
    image: jaegertracing/jaeger:2.20.0 # the last whose API Grafana's data source can read
    command: [--config=/etc/jaeger/jaeger.yaml]
    ports: ["127.0.0.1:16686:16686"]
    volumes: ["./deploy/jaeger:/etc/jaeger:ro", "jaeger:/var/lib/jaeger", "probe:/probe:ro"]
    healthcheck:
      <<: *probe
      test: [CMD, /probe/busybox, wget, -qO/dev/null, "http://127.0.0.1:16686/api/v3/services"]

  tempo:
    <<: *service
    image: grafana/tempo:3.0.3
    command: [-target=all, -config.file=/etc/tempo/tempo.yaml]
    ports: ["127.0.0.1:3200:3200"]
    volumes: ["./deploy/tempo:/etc/tempo:ro", "tempo:/var/tempo", "probe:/probe:ro"]
    healthcheck:
      <<: *probe
      test: [CMD, /probe/busybox, wget, -qO/dev/null, "http://127.0.0.1:3200/ready"]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus", "probe:/probe:ro"]
    healthcheck:
      <<: *probe
      test: [CMD, /probe/busybox, wget, -qO/dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:13.1.3
    environment: # no login, as the port is on loopback; an Editor may open traces in Explore
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
      - probe:/probe:ro
    healthcheck:
      <<: *probe
      test: [CMD, /probe/busybox, wget, -qO/dev/null, "http://127.0.0.1:3000/api/health"]

  ui:
    <<: *otelbridge
    command: [ui, --host, "0.0.0.0", --jaeger, "http://jaeger:16686", --grafana, "http://localhost:3000"]
    ports: ["127.0.0.1:8484:8484"]
    volumes: ["probe:/probe:ro"]
    healthcheck:
      <<: *probe
      test: [CMD, /probe/busybox, nc, -z, 127.0.0.1, "8484"] # a page would cost a search

  # Twenty conversations over five minutes or so, with a scripted model.
  demo:
    <<: *otelbridge
    restart: "no"
    entrypoint: [sh, -ec]
    command: ["for _ in $$(seq 20); do otelbridge demo --endpoint http://collector:4318; sleep 15; done"]
    depends_on:
      collector: {condition: service_healthy}

volumes:
  sidecar:
  collector:
  jaeger:
  tempo:
  prometheus:
  grafana:
  probe:
