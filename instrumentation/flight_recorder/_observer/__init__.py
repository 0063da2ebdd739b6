"""Sees what a tool call reads, writes, fetches and starts. It is a safety net, not a sandbox."""
