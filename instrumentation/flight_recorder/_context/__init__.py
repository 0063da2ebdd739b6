"""Which run, call and span the current code is in."""
