#!/bin/sh
# make-tokens.sh FOLDER [OPTION]...: writes the tokens of senders and of Prometheus into FOLDER, once.
set -eu
folder=$1
shift

for role in ingest read; do
  [ ! -s "$folder/$role" ] || continue
  # A token is shown only once, so one whose file was lost cannot be used, and gets a successor.
  made=$(flight-recorder token create "compose-$role-$(date +%s)" --role "$role" --json "$@")
  printf '%s' "$made" | python -c 'import json, sys; print(json.load(sys.stdin)["token"], end="")' >"$folder/$role"
  # Prometheus runs as another user. Only the stack's own containers mount this volume.
  chmod 644 "$folder/$role"
done
