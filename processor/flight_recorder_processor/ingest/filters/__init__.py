"""Turns a span, a log record or a fact into a record. Nothing here touches the store."""
