# Agents -> collector -> recorder -> Jaeger, watched by Prometheus and Grafana. See docs/deployment.md.
name: flight-recorder

x-recorder: &recorder
  image: flight-recorder
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  security_opt: ["no-new-privileges:true"]

services:
  # New volumes belong to root, and the recorder and the collector both run as user 10001.
  volumes:
    <<: *recorder
    user: "0"
    entrypoint: [chown, "10001:10001", /tokens, /queue]
    volumes: ["tokens:/tokens", "queue:/queue"]

  tokens:
    <<: *recorder
    entrypoint: [sh, /make-tokens.sh, /tokens, --config, /etc/flight-recorder/config.toml]
    volumes:
      - data:/var/lib/flight-recorder
      - tokens:/tokens
      - ./recorder.toml:/etc/flight-recorder/config.toml:ro
      - ./make-tokens.sh:/make-tokens.sh:ro
    depends_on:
      volumes: { condition: service_completed_successfully }

  recorder:
    <<: *recorder
    # The one service that builds the image: builds of the same tag would race.
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    command: [serve, --config, /etc/flight-recorder/config.toml]
    restart: unless-stopped
    stop_grace_period: 45s
    cap_drop: [ALL]
    # Facts and the console.
    ports: ["127.0.0.1:4318:4318"]
    volumes:
      - data:/var/lib/flight-recorder
      - tokens:/tokens:ro
      - ./recorder.toml:/etc/flight-recorder/config.toml:ro
    depends_on:
      tokens: { condition: service_completed_successfully }

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    restart: unless-stopped
    # Spans, over OTLP/gRPC.
    ports: ["127.0.0.1:4317:4317"]
    volumes:
      - ./collector.yaml:/etc/otelcol-contrib/config.yaml:ro
      - tokens:/tokens:ro
      - queue:/queue
    depends_on:
      tokens: { condition: service_completed_successfully }

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - tokens:/tokens:ro
      - prometheus:/prometheus
    depends_on:
      tokens: { condition: service_completed_successfully }

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  data:
  tokens:
  queue:
  prometheus:
