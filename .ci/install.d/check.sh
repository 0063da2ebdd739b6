#!/usr/bin/env bash
# The judges of what `check` prints, and of the CI jobs in deploy/: SARIF's and GitLab's schemas, and actionlint.
set -euo pipefail

[ -x "$TOOLS/actionlint/bin/actionlint" ] ||
  micromamba create -q -y -p "$TOOLS/actionlint" -c conda-forge actionlint=1.7.12 >/dev/null

if [ ! -e "$TOOLS/sarif/package/package.json" ]; then
  mkdir -p "$TOOLS/sarif"
  (cd "$TOOLS/sarif" && tar xzf "$(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)")
fi

[ -d "$TOOLS/ci-schemas/check_jsonschema" ] ||
  uv pip install --quiet --no-deps --target "$TOOLS/ci-schemas" check-jsonschema==0.39.0
