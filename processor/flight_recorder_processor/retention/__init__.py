"""`forget` and `prune`."""
