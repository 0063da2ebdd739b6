"""Errors, times, text, files, callers, jobs, logs and metrics."""
