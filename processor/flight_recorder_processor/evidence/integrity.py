"""The state of the anchors and of the last verification, for the console."""

from dataclasses import dataclass

from flight_recorder_processor.anchors.status import AnchorStatus, anchor_statuses
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.evidence.report import VerifyReport, last_verification
from flight_recorder_processor.store.store import Store


@dataclass(frozen=True)
class Integrity:
    anchors: list[AnchorStatus]
    last_verification: VerifyReport | None


def integrity(config: Config, store: Store) -> Integrity:
    """The console's summary of the log's integrity. It counts every owner's records."""
    return Integrity(anchor_statuses(config, store), last_verification(config.data))
