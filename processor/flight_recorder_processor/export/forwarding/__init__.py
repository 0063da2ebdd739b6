"""Sends every record to each destination, with cursors and retries."""
