"""Builds the configured anchors, and asks them all what they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from flight_recorder_processor.anchors.anchor import Anchor
from flight_recorder_processor.anchors.object_lock import LockedBucket
from flight_recorder_processor.anchors.peers import peer_claims
from flight_recorder_processor.anchors.timestamps import TimestampAuthority
from flight_recorder_processor.anchors.witness_client import WitnessClient
from flight_recorder_processor.base.errors import BadInput, Refused, Unavailable
from flight_recorder_processor.config.anchors import AnchorSettings, BucketAnchor, WitnessAnchor
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ledger.findings import Findings, SignedCheckpoint
from flight_recorder_processor.store.store import Store


@dataclass
class Gathered:
    """What the anchors hold, and which of them could not be asked."""

    claims: list[SignedCheckpoint] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)


def build_anchor(settings: AnchorSettings) -> Anchor:
    """Contacts nothing. Raises BadInput."""
    if isinstance(settings, WitnessAnchor):
        return WitnessClient(settings)
    return LockedBucket(settings) if isinstance(settings, BucketAnchor) else TimestampAuthority(settings)


def gather(config: Config, store: Store | None, origins: Sequence[str], findings: Findings) -> Gathered:
    """An anchor that cannot be asked is a warning: the log can still be checked without it."""
    gathered = Gathered(list(peer_claims(config.data, store, findings)))
    stored = [log.origin for log in store.records.logs()] if store else []
    asked = sorted({*origins, *stored, *filter(None, [config.origin])})
    for settings in config.anchors:
        try:
            gathered.claims += build_anchor(settings).fetch(store, asked, findings)
        except (Unavailable, Refused, BadInput) as error:
            gathered.unreachable.append(settings.label)
            findings.warnings.append(f"The anchor {settings.label} was not checked. {error}")
    return gathered
