"""Turns OTLP requests and facts into filtered records."""
