"""The edges between runs."""
