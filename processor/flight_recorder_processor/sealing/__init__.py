"""Appends a run's `manifest` record."""
