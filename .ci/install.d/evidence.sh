#!/usr/bin/env bash
# Independent checks of our evidence: Go's sumdb packages, another witness, MinIO and OpenSSL.
set -euo pipefail

apt_install golang-go golang-golang-x-mod-dev openssl

[ -x "$TOOLS/minio/bin/minio" ] ||
  micromamba create -q -y -p "$TOOLS/minio" -c conda-forge minio-server=2025.01.20.14.49.07

# Under witness/env, so that this Python never shadows the tests' own.
if [ ! -x "$TOOLS/witness/env/bin/aics-witness" ]; then
  micromamba create -q -y -p "$TOOLS/witness/env" -c conda-forge python=3.12
  uv pip install --quiet -p "$TOOLS/witness/env/bin/python" aics-witness==0.1.0
fi

# Built here once, since Go's first build is slow.
source=tests/processor/evidence/sumdb_check.go
if [ ! "$TOOLS/sumdb/sumdb-check" -nt "$source" ]; then
  GO111MODULE=off GOPATH=/usr/share/gocode GOPROXY=off GOCACHE="$TOOLS/sumdb/cache" \
    go build -o "$TOOLS/sumdb/sumdb-check" "$source"
fi
