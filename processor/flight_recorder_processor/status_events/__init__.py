"""Records status events, and reads their feed."""
