"""`flight-recorder mcp`: stands between an MCP client and a stdio server, and records what passes."""
