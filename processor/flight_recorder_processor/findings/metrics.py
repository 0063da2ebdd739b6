"""The count of open findings, for Prometheus."""

import threading
import time
from collections import Counter

from prometheus_client import CollectorRegistry, Gauge

from flight_recorder_processor.provenance.queries.findings import count_open
from flight_recorder_processor.provenance.rules.wording import SEVERITIES
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.record_pb2 import KIND_FINDING, KIND_REVIEW, KIND_SUSPECT

# Without a new finding, suspect or review, only a reviewed run that goes on changes the count.
_KEPT_SECONDS = 60


class OpenFindings:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._counts: Counter[str] = Counter()
        self._records, self._expires = 0, 0.0

    def add_to(self, registry: CollectorRegistry) -> None:
        """Raises RecorderError, and then adds nothing."""
        with self._lock:
            snapshot = Snapshot(self._store)
            records = len(snapshot.refs(*map(kind_term, (KIND_FINDING, KIND_SUSPECT, KIND_REVIEW))))
            if records != self._records or time.monotonic() > self._expires:
                self._counts = count_open(snapshot)
                self._records, self._expires = records, time.monotonic() + _KEPT_SECONDS
        gauge = Gauge(
            "flight_recorder_findings_open",
            "Findings that nobody has reviewed. Every node of a store gives the same count.",
            ["rule", "severity"],
            registry=registry,
        )
        for rule, severity in SEVERITIES.items():
            gauge.labels(rule, severity).set(self._counts[rule])
