"""What `GET /metrics` says about ingest. `signal` is traces, logs, metrics or facts."""

import logging
import threading
from collections import OrderedDict

from prometheus_client import Counter, Histogram

from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.ingest.outcome import Counts

logger = logging.getLogger(__name__)

ACCEPTED = Counter("flight_recorder_ingest_accepted", "Records made durable.", ["signal"], registry=REGISTRY)
DUPLICATES = Counter(
    "flight_recorder_ingest_duplicates", "Resends of records already held.", ["signal"], registry=REGISTRY
)
REFUSED = Counter(
    "flight_recorder_ingest_refused",
    "Requests refused, or for the reason invalid_item, single spans, log records and facts.",
    ["signal", "reason"],
    registry=REGISTRY,
)
METRIC_POINTS_DROPPED = Counter(
    "flight_recorder_metric_points_dropped",
    "OTLP metric points acknowledged and not kept.",
    registry=REGISTRY,
)
INTENT_SECONDS = Histogram(
    "flight_recorder_intent_seconds",
    "From an intent's arrival to its durable receipt.",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5),
    registry=REGISTRY,
)
TAINTED_WRITES = Counter(
    "flight_recorder_tainted_writes",
    "Records of writes in a run that this node had seen take external input.",
    registry=REGISTRY,
)
DENIALS = Counter("flight_recorder_denials", "Gate and policy decisions that denied.", registry=REGISTRY)

for _signal in ("traces", "logs", "facts"):
    ACCEPTED.labels(_signal)
    DUPLICATES.labels(_signal)

_REMEMBERED_RUNS = 50_000


class Tally:
    """Counts records as they arrive. Queries, not these counts, are the evidence."""

    def __init__(self) -> None:
        self._tainted: OrderedDict[tuple[str, str | bytes], None] = OrderedDict()
        self._lock = threading.Lock()
        self._warned_of_metrics = False

    def count(self, counts: Counts) -> None:
        if counts.accepted:
            ACCEPTED.labels(counts.signal).inc(counts.accepted)
        if counts.duplicates:
            DUPLICATES.labels(counts.signal).inc(counts.duplicates)
        if counts.rejected:
            REFUSED.labels(counts.signal, "invalid_item").inc(counts.rejected)
        if counts.metric_points:
            METRIC_POINTS_DROPPED.inc(counts.metric_points)
            if not self._warned_of_metrics:
                self._warned_of_metrics = True
                logger.warning("OTLP metrics are acknowledged and counted, but not kept or forwarded.")
        with self._lock:
            for run, denied, external, wrote in counts.notables:
                if denied:
                    DENIALS.inc()
                if external:
                    self._tainted[run] = None
                    if len(self._tainted) > _REMEMBERED_RUNS:
                        self._tainted.popitem(last=False)
                if wrote and run in self._tainted:
                    TAINTED_WRITES.inc()
