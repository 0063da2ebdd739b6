"""How far the sealer has come in each log."""

from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

_NAMESPACE = "sealer"


def sealed_until(store: Store, log: Log) -> int:
    """Every run whose last record in the log is before this seq has been sealed."""
    cursor = store.state.get(_NAMESPACE, log.origin) or b""
    return int(cursor) if cursor.isdigit() else 0


def save_sealed_until(store: Store, log: Log, seq: int) -> None:
    store.state.put(_NAMESPACE, log.origin, b"%d" % seq)
