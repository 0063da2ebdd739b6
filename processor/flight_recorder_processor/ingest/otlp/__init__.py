"""Decodes OTLP requests and files."""
