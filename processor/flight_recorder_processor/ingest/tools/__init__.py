"""Infers what a tool call read and wrote, from its name, its arguments and its result."""
