"""The registry behind `GET /metrics`. Each part of the recorder defines its own metrics in it."""

from prometheus_client import CollectorRegistry, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
