"""What one tool call read and wrote: its profile, what was observed, and what is inferred."""
