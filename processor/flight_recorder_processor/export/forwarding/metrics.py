"""What /metrics says of each destination."""

from prometheus_client import Counter, Gauge

from flight_recorder_processor.base.metrics import REGISTRY

_PREFIX = "flight_recorder_destination"
_LABELS = ["destination"]

LAG_RECORDS = Gauge(f"{_PREFIX}_lag_records", "Records not yet forwarded.", _LABELS, registry=REGISTRY)
LAG_SECONDS = Gauge(
    f"{_PREFIX}_lag_seconds", "Age of the oldest record not yet forwarded.", _LABELS, registry=REGISTRY
)
ON_HOLD = Gauge(f"{_PREFIX}_on_hold", "1 while deliveries fail.", _LABELS, registry=REGISTRY)
FAILURES = Counter(
    f"{_PREFIX}_failures", "Deliveries that failed and will be retried.", _LABELS, registry=REGISTRY
)
STILL_ASIDE = Gauge(
    f"{_PREFIX}_set_aside_records",
    "Refused records, until replayed or dismissed.",
    _LABELS,
    registry=REGISTRY,
)
SET_ASIDE = Counter(f"{_PREFIX}_set_aside", "Records that were refused for good.", _LABELS, registry=REGISTRY)
