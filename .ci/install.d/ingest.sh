#!/usr/bin/env bash
# Real OTLP senders: rotel (a collector), Traefik (the Go exporter) and the JS exporters.
set -euo pipefail

if [ ! -x "$TOOLS/rotel/bin/rotel-agent" ]; then
  uv venv -q --allow-existing "$TOOLS/rotel-env"
  uv pip install -q -p "$TOOLS/rotel-env" rotel==0.0.1a15
  mkdir -p "$TOOLS/rotel/bin"
  install "$(find "$TOOLS/rotel-env" -type f -name rotel-agent | head -1)" "$TOOLS/rotel/bin/rotel-agent"
  rm -r "$TOOLS/rotel-env"
fi

[ -x "$TOOLS/traefik/bin/traefik" ] || micromamba create -q -y -p "$TOOLS/traefik" -c conda-forge traefik=3.7.1

if [ ! -d "$TOOLS/otel-js/node_modules/@opentelemetry/exporter-trace-otlp-grpc" ]; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$TOOLS/otel-js" \
    @opentelemetry/exporter-trace-otlp-{http,proto,grpc}@0.302.0 @opentelemetry/sdk-trace@3.1.2 protobufjs@7.6.6
fi
