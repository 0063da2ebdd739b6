"""Puts the observer's audit hook and patches in place."""

from flight_recorder._context import process_run, spans
from flight_recorder._observer import (
    caches,
    connections,
    files,
    greenlets,
    hand_offs,
    processes,
    unannounced,
    urls,
    workers,
)
from flight_recorder._observer.model_requests import callers, clients, other_transports
from flight_recorder._patches import Patches
from flight_recorder_client.base.harmless import harmless


def install(patches: Patches) -> None:
    handlers = processes.audit_handlers() | urls.audit_handlers() | connections.audit_handlers()
    harmless(files.install)(patches, handlers)
    parts = spans, connections, processes, urls, workers, clients, hand_offs, greenlets, caches
    for part in (*parts, callers, other_transports, process_run, unannounced):
        harmless(part.install)(patches)
