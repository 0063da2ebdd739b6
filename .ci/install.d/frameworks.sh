#!/usr/bin/env bash
# One Python environment for each requirements/frameworks-*.txt, with this checkout installed in it.
# To move the pins, for each NAME:
#   uv pip compile --upgrade --python-version 3.11 --no-header --no-annotate \
#     pyproject.toml requirements/frameworks-NAME.in -o requirements/frameworks-NAME.txt
set -euo pipefail

for pins in requirements/frameworks-*.txt; do
  environment="$TOOLS/$(basename "$pins" .txt)"
  wanted="$PWD $(cat "$pins" pyproject.toml | sha256sum)"
  [ "$(cat "$environment/installed" 2>/dev/null)" != "$wanted" ] || continue
  uv venv --quiet --allow-existing --python python3 "$environment"
  uv pip sync --quiet --python "$environment" --compile-bytecode "$pins"
  uv pip install --quiet --python "$environment" --no-deps --editable .
  echo "$wanted" >"$environment/installed"
done
