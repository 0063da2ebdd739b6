#!/usr/bin/env bash
# A git that has reftable, the hook managers that rewrite hooks, and commitlint.
set -euo pipefail

# Under git/env, so that this git never shadows the machine's own.
[ -x "$TOOLS/git/env/bin/git" ] || micromamba create -q -y -p "$TOOLS/git/env" -c conda-forge git=2.56.0

if [ ! -e "$TOOLS/git/node_modules/.bin/commitlint" ]; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$TOOLS/git" \
    husky@9.1.7 lefthook@2.3.3 simple-git-hooks@2.14.0 \
    @commitlint/cli@19.8.1 @commitlint/config-conventional@19.8.1
fi

if [ ! -x "$TOOLS/git/pre-commit/bin/pre-commit" ]; then
  uv venv --quiet --allow-existing "$TOOLS/git/pre-commit"
  uv pip install --quiet -p "$TOOLS/git/pre-commit/bin/python" pre-commit==4.7.0
fi
