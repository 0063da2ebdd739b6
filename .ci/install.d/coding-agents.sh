#!/usr/bin/env bash
# Claude Code, Codex and Gemini CLI, which the tests run offline against a scripted model.
set -euo pipefail

if [ ! -e "$TOOLS/coding-agents/node_modules/.bin/gemini" ]; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$TOOLS/coding-agents" \
    @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
fi
