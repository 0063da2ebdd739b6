#!/usr/bin/env bash
# The backends that records are forwarded to, and the validators of deploy/.
set -euo pipefail

conda_install() {
  local folder="$TOOLS/$1" package="$2"
  [ "$(cat "$folder/installed" 2>/dev/null)" != "$package" ] || return 0
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$package" >/dev/null
  echo "$package" >"$folder/installed"
}

conda_install jaeger jaeger-all-in-one=1.31.0
conda_install compose docker-compose=5.5.1
conda_install opensearch opensearch=3.5.0
apt_install rsyslog rsyslog-gnutls prometheus systemd
