"""What the application declares: tool calls, reads, gates and status."""
