#!/usr/bin/env bash
# The official OpenTelemetry Collector and Jaeger v2, from source. Needs a current Go.
set -euo pipefail

collector=go.opentelemetry.io/collector
contrib=github.com/open-telemetry/opentelemetry-collector-contrib
main="$PWD/.ci/otelcol/main.go"

# Without optimisation and debug tables, which cost more to build than the tests would gain.
export CGO_ENABLED=0 GOGC=400 GOFLAGS="-mod=mod -buildvcs=false"
flags=(-gcflags='all=-N -l -dwarf=false' -ldflags='-s -w')

# build FOLDER PROGRAM PACKAGE MODULE@VERSION...
build() {
  local folder="$TOOLS/$1" program="$2" package="$3" wanted="${*:4}" pin
  [ "$package" != . ] || wanted+=" $(sha256sum <"$main")"
  [ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || return 0
  rm -rf "$folder/source"
  mkdir -p "$folder/source"
  (
    cd "$folder/source"
    [ "$package" != . ] || cp "$main" .
    go mod init "$program" 2>/dev/null
    for pin in "${@:4}"; do go mod edit -require="$pin"; done
    go build "${flags[@]}" -o "$folder/bin/$program" "$package" 2> >(grep -v '^go: downloading' >&2)
  )
  echo "$wanted" >"$folder/installed"
}

build otelcol otelcol . \
  $collector/{otelcol,service,receiver/otlpreceiver,processor/batchprocessor,exporter/otlp{,http}exporter}@v0.165.0 \
  $collector/confmap/provider/{env,file}provider@v1.71.0 \
  $contrib/extension/{bearertokenauthextension,storage/filestorage}@v0.165.0

# Jaeger 2.12 is tagged v1.75.0 as a module. The module has no web interface.
build jaeger2 jaeger github.com/jaegertracing/jaeger/cmd/jaeger github.com/jaegertracing/jaeger@v1.75.0
