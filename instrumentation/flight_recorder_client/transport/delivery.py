"""Sends fact batches and checks their receipts, and replays the spool."""

import json
import time
from pathlib import Path

from google.protobuf.message import DecodeError

from flight_recorder_client.base.harmless import own_work, warn_once
from flight_recorder_client.config.settings import Settings
from flight_recorder_client.transport.errors import DeliveryError, DeliveryTimeout
from flight_recorder_client.transport.http import post
from flight_recorder_client.transport.spool import Kind, list_spool, set_aside
from flight_recorder_proto.record_pb2 import FactBatch, FactReceipts

FACTS_PATH = "/api/v1/facts"
EVENTS_PATH = "/events"
PROTOBUF = "application/x-protobuf"

# These say that the payload itself is at fault, so sending it again cannot help.
BAD_PAYLOAD_STATUSES = (400, 413, 422)

_NO_RECEIPT = "its answer is not a receipt; is it a Flight Recorder?"

FactKey = tuple[bytes, int]


def check_recorder(settings: Settings, deadline: float) -> None:
    """An empty batch passes the same checks as facts do, and appends nothing. Raises DeliveryError."""
    answer = post(settings, FACTS_PATH, b"", PROTOBUF, deadline - time.monotonic())
    if not answer.content_type.startswith(PROTOBUF):
        raise DeliveryError(_NO_RECEIPT, retryable=False)


def send_facts(settings: Settings, batch: bytes, deadline: float) -> dict[FactKey, str]:
    """Sends a serialised FactBatch once, and returns the facts refused for good, with the reasons.

    Raises DeliveryError unless every fact got a receipt or a refusal. `deadline` is monotonic.
    """
    ids = (fact.record.fact_id for fact in FactBatch.FromString(batch).facts)
    expected = {(fact_id.stream, fact_id.counter) for fact_id in ids}
    answer = post(settings, FACTS_PATH, batch, PROTOBUF, deadline - time.monotonic())
    try:
        parsed = FactReceipts.FromString(answer.body)
    except DecodeError:
        parsed = FactReceipts()
    received = {(r.fact_id.stream, r.fact_id.counter) for r in parsed.receipts if r.log and len(r.hash) == 32}
    refused = {(r.fact_id.stream, r.fact_id.counter): r.reason for r in parsed.refusals}
    if not expected <= received | refused.keys():
        raise DeliveryError(_NO_RECEIPT, retryable=False)
    for reason in refused.values():
        warn_once(f"the recorder at {settings.url} refused a fact: {reason}")
    return refused


def send_event(settings: Settings, event: bytes, deadline: float) -> tuple[str, bool]:
    """Sends one status event, as JSON, once. Returns its id, and whether it is a repeat."""
    answer = post(settings, EVENTS_PATH, event, "application/json", deadline - time.monotonic())
    try:
        receipt = json.loads(answer.body)
        return str(receipt["id"]), bool(receipt["duplicate"])
    except (ValueError, LookupError, TypeError):
        raise DeliveryError(_NO_RECEIPT, retryable=False) from None


def replay_spool(settings: Settings, deadline: float, only: Kind | None = None) -> int:
    """Sends what waits in the spool, oldest first, and returns how many files that was.

    Raises DeliveryError if some remain.
    """
    sent = 0
    denied: dict[str, DeliveryError] = {}
    for path in list_spool(settings.spool):
        if path.suffix in denied or (only and path.suffix != f".{only}"):
            continue
        try:
            sent += replay_file(settings, path, deadline)
        except DeliveryError as error:
            # Events always need a token and facts may not, so one kind must not hold up the other.
            if error.status not in (401, 403):
                raise
            denied[path.suffix] = error
    if denied:
        raise denied.popitem()[1]
    return sent


def replay_file(settings: Settings, path: Path, deadline: float) -> bool:
    """Sends one spool file and removes it. False if another process did, or it was set aside."""
    if time.monotonic() >= deadline:
        raise DeliveryTimeout
    try:
        with own_work, path.open("rb") as file:
            return _replay(settings, path, file.read(), deadline)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise DeliveryError(f"cannot use {path}: {error.strerror}", retryable=False) from None


def _replay(settings: Settings, path: Path, payload: bytes, deadline: float) -> bool:
    try:
        (send_event if path.suffix == ".event" else send_facts)(settings, payload, deadline)
    except (DecodeError, DeliveryError) as error:
        if isinstance(error, DeliveryError) and error.status not in BAD_PAYLOAD_STATUSES:
            raise
        set_aside(path)
        warn_once(f"{path} is damaged or was rejected ({error}); it is kept as {path.name}.rejected")
        return False
    path.unlink(missing_ok=True)
    return True
