"""Turns a status event into a chained record, with its text beside it in the erasable tier."""

import json
import secrets
from functools import partial

from prometheus_client import Counter

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.status_events.names import keyed_name
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.privacy.status_masking import MaskingFailed
from flight_recorder_proto.record_pb2 import KIND_STATUS, Erasable, Provenance, Record, Status
from flight_recorder_proto.status_events import (
    DEDUPE_FIELDS,
    DELIVERY,
    PEOPLE,
    BadEvent,
    Event,
    clean_event,
    encode_event,
    map_names,
    parse_event,
)

_ID_BYTES = 12
_EVENTS = Counter("flight_recorder_status_events", "Status events received.", ["outcome"], registry=REGISTRY)


class RefusedEvent(BadInput):
    def __init__(self, message: str, http_status: int) -> None:
        super().__init__(message)
        self.http_status = http_status


def record_event(recorder: Recorder, caller: Caller, body: bytes) -> tuple[str, bool]:
    """Returns the event's id, and whether it was there already. Raises RefusedEvent."""
    event = map_names(_checked(body), partial(keyed_name, recorder.digest_key))
    privacy, erasable = Privacy(recorder.config.privacy, recorder.digest_key), Erasable()
    event |= {field: privacy.person(event[field], erasable) for field in PEOPLE if field in event}
    owner = caller.owner_for(event.get("on_behalf_of", ""))
    claim = _claim(privacy, owner, event)
    # From the claim, so that every node gives a repeat the first one's id without looking it up.
    event_id = "evt_" + (claim[:_ID_BYTES] if claim else secrets.token_bytes(_ID_BYTES)).hex()
    record = Record(kind=KIND_STATUS, status=_status(privacy, event_id, event), run=event.get("run"))
    record.start_time_unix_nano = int(event.get("sent_unix_nano", 0))
    if "on_behalf_of" in event:
        record.provenance.CopyFrom(Provenance(on_behalf_of=event["on_behalf_of"]))
    _add_text(erasable, event)
    (receipt,) = recorder.writer.append(
        [NewRecord(record.SerializeToString(), owner, erasable, claim=claim)], caller
    )
    _EVENTS.labels("duplicate" if receipt.duplicate else "recorded").inc()
    return event_id, receipt.duplicate


def _checked(body: bytes) -> Event:
    try:
        return clean_event(parse_event(body))
    except BadEvent as error:
        refusal = RefusedEvent(str(error), error.http_status)
    except MaskingFailed as error:
        refusal = RefusedEvent(f"The event could not be masked ({error}), so nothing of it is kept.", 422)
    _EVENTS.labels("refused").inc()
    raise refusal


def _claim(privacy: Privacy, owner: str, event: Event) -> bytes | None:
    fields = DEDUPE_FIELDS if "dedupe_key" in event else ("delivery_id",) if "delivery_id" in event else ()
    identity = json.dumps([owner, *(event.get(field, "") for field in fields)])
    return privacy.key.digest("dedupe", identity).hmac if fields else None


def _status(privacy: Privacy, event_id: str, event: Event) -> Status:
    chained = ("source", "event_type", "severity", "agent", "actor", "task_id", "tags")
    key = privacy.digest("dedupe", event["dedupe_key"]) if "dedupe_key" in event else None
    return Status(id=event_id, dedupe_key=key, **{field: event.get(field) for field in chained})


def _add_text(erasable: Erasable, event: Event) -> None:
    payload = {field: value for field, value in event.items() if field not in DELIVERY}
    erasable.summary = event.get("summary", "")
    erasable.metadata_json = encode_event(event["metadata"]).decode() if "metadata" in event else ""
    erasable.payload_json = encode_event(payload).decode()
