#!/usr/bin/env bash
# The reference MCP servers, which the tests put behind the proxy.
set -euo pipefail

if [ ! -e "$TOOLS/mcp-servers/node_modules/.bin/mcp-server-memory" ]; then
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$TOOLS/mcp-servers" \
    @modelcontextprotocol/server-memory@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31
fi
