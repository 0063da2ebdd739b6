"""The attributes that say whose run a span belongs to, each as a fragment of a Record.

When protobuf fragments are joined, the last value of a field wins. So sorting by rank settles precedence.
"""

from typing import NamedTuple

from flight_recorder_processor.ingest.filters.attribute_policy import CONVERSATION_KEYS, PERSON_KEYS
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_proto.record_pb2 import Erasable, Record
from flight_recorder_proto.vocabulary import attributes, semconv
from flight_recorder_proto.vocabulary.sensitivity import sensitivity_named


class Claim(NamedTuple):
    rank: int
    fragment: bytes


_FIELDS = {
    "service.name": "service",
    **dict.fromkeys(("ai.telemetry.functionId", "traceloop.workflow.name", "agent.name"), "agent"),
    semconv.AGENT_NAME: "agent",
    **dict.fromkeys(PERSON_KEYS, "on_behalf_of"),
    **dict.fromkeys(CONVERSATION_KEYS, "conversation"),
    attributes.PRINCIPAL: "principal",
    attributes.LEASE: "lease",
    attributes.PURPOSE: "purpose",
    attributes.PARENT_RUN: "parent_run",
    attributes.RUN: "run",
    attributes.READ_MANIFEST: "read_manifest",
    attributes.TAINT_EXTERNAL: "external",
    attributes.TAINT_SENSITIVITY: "sensitivity",
}
_RANKS = {key: rank for rank, key in enumerate(_FIELDS)}


def is_claim(key: str) -> bool:
    return key in _FIELDS


def claim_of(key: str, value: object, privacy: Privacy) -> Claim | None:
    field = _FIELDS.get(key)
    if field is None or not isinstance(value, str | int) or value == "":
        return None
    text, record = str(value), Record()
    match field:
        case "on_behalf_of":
            record.provenance.on_behalf_of = privacy.person(text, Erasable())
        case "principal":
            record.provenance.principal = privacy.principal(text, Erasable())
        case "conversation":
            record.provenance.conversation.CopyFrom(privacy.digest("session", text))
        case "purpose":
            record.provenance.purpose = privacy.prose(text)
        case "external":
            record.taint.external = text.lower() in ("true", "1")
        case "sensitivity":
            record.taint.sensitivity = sensitivity_named(text)
        case "run" | "read_manifest":
            setattr(record, field, privacy.name(text))
        case _:
            setattr(record.provenance, field, privacy.name(text))
    return Claim(_RANKS[key], record.SerializeToString())


def join_claims(claims: tuple[Claim | None, ...]) -> bytes:
    return b"".join([fragment for _, fragment in sorted(filter(None, claims))])
