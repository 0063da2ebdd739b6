"""One run, from its records."""
