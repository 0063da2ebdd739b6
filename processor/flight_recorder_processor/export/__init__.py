"""Forwards records to other systems, each from its own durable cursor."""
