"""Checks and filters the facts that an agent sends. Nothing that it says is trusted to be masked.

The filter walks the record by its descriptor, so a field added later is masked without being listed.
"""

from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError, Message

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.otlp.wire import MESSAGES, InvalidItem, is_valid_id, within_size
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.record_pb2 import (
    KIND_STATUS,
    SENSITIVITY_SECRET,
    Access,
    AddedLines,
    Digest,
    Erasable,
    Fact,
    FactId,
    Record,
)
from flight_recorder_proto.vocabulary.kinds import FACT_KINDS, kind_name

_STREAM_BYTES = 16
_MAX_HIT_TITLES = 100

# The stamp, what only the other routes produce, and the recorder's own acts.
_NOT_THE_SENDERS = frozenset(
    field.name
    for field in Record.DESCRIPTOR.fields
    if not Record.KIND_FIELD_NUMBER <= field.number < Record.LOG_START_FIELD_NUMBER
) | {"otlp", "status"}
_BYTE_LENGTHS = {"trace_id": 16, "span_id": 8, "parent_span_id": 8, "stream": _STREAM_BYTES}
_HASH_BYTES = 32

_PEOPLE = {"on_behalf_of", "by"}
_PROSE = {"purpose", "detail", "unhashed"}
# These may look like addresses: icon@2x.png, git@host:repo.
_IDENTIFIERS = {"repo", "renamed_from", "source", "scope", "within", "folder"}


def split_facts(body: bytes) -> list[bytes]:
    try:
        return list(MESSAGES["FactBatch"].FromString(body).facts)
    except DecodeError:
        raise BadInput("This is not a FactBatch in protobuf, or it is cut short.") from None


def fact_id_of(raw: bytes) -> FactId:
    """As much of the id as can be read from a fact that was refused."""
    try:
        sent = FactId.FromString(MESSAGES["Fact"].FromString(raw).record.fact_id)
    except DecodeError:
        return FactId()
    return FactId(stream=sent.stream[: 2 * _STREAM_BYTES], counter=sent.counter)


class FactFilter:
    def __init__(self, privacy: Privacy) -> None:
        self._privacy = privacy

    def filter(self, raw: bytes, caller: Caller) -> tuple[NewRecord, Record]:
        """Raises InvalidItem."""
        fact = _parse(raw)
        record, spooled = fact.record, fact.record.spooled
        for field, _ in record.ListFields():
            if field.name in _NOT_THE_SENDERS:
                record.ClearField(field.name)
        erasable = self._filter_erasable(fact.erasable)
        for number, write in enumerate(record.writes):
            if write.HasField("lines") and write.sensitivity != SENSITIVITY_SECRET:
                self._privacy.keep_lines(write.lines, number, erasable)
        self._filter_message(record, erasable)
        owner = caller.owner_for(record.provenance.on_behalf_of)
        kept = erasable if erasable.ByteSize() else None
        return NewRecord(within_size(record.SerializeToString()), owner, kept, spooled), record

    def _filter_erasable(self, sent: Erasable) -> Erasable:
        privacy, kept = self._privacy, Erasable()
        if sent.query:
            kept.query = privacy.prose(sent.query)
        kept.hit_titles.extend(map(privacy.prose, sent.hit_titles[:_MAX_HIT_TITLES]))
        for text in sent.content:
            privacy.capture(text.key, text.value, kept)
        return kept

    def _filter_message(self, message: Message, erasable: Erasable) -> None:
        for field, value in message.ListFields():
            if isinstance(value, str):
                if field.name != "path" and (kept := self._rule(field, erasable)(value)) != value:
                    setattr(message, field.name, kept)
            elif isinstance(value, bytes):
                self._check_bytes(message, field.name, value)
            elif isinstance(value, Digest):
                self._key_digest(field.name, value)
            elif isinstance(value, AddedLines):
                message.ClearField(field.name)
            elif isinstance(value, Message):
                self._filter_message(value, erasable)
            elif field.message_type:
                for element in value:
                    self._filter_message(element, erasable)
            elif field.type == field.TYPE_STRING:
                value[:] = [self._privacy.name(text) for text in value]
            elif field.enum_type and value not in field.enum_type.values_by_number:
                # From a later agent. Kept, it would gain a meaning that this recorder never checked.
                message.ClearField(field.name)
        if isinstance(message, Access):
            self._privacy.name_resource(message, message.path)

    def _rule(self, field: Any, erasable: Erasable) -> Callable[[str], str]:
        privacy = self._privacy
        if field.name in _PEOPLE:
            return lambda text: privacy.person(text, erasable)
        if field.name == "principal":
            return lambda text: privacy.principal(text, erasable)
        if field.name in _PROSE:
            return privacy.prose
        if field.name in _IDENTIFIERS or field.full_name.endswith(".Hit.id"):
            return privacy.identifier
        return privacy.name

    def _key_digest(self, name: str, sent: Digest) -> None:
        if len(sent.sha256) == _HASH_BYTES:
            sent.CopyFrom(self._privacy.key.keyed(sent))
        elif sent.ByteSize():
            raise InvalidItem(f"the digest `{name}` must hold a `sha256` of {_HASH_BYTES} bytes")

    @staticmethod
    def _check_bytes(message: Message, name: str, value: bytes) -> None:
        length = _BYTE_LENGTHS.get(name, _HASH_BYTES)
        if len(value) != length:
            raise InvalidItem(f"`{name}` must be {length} bytes, not {len(value)}")
        if name.endswith("_id") and not is_valid_id(value, length):
            message.ClearField(name)


def _parse(raw: bytes) -> Fact:
    try:
        fact = Fact.FromString(within_size(raw))
    except DecodeError:
        raise InvalidItem("it is not a valid Fact in protobuf, or holds text that is not UTF-8") from None
    fact.DiscardUnknownFields()
    kind = fact.record.kind
    if kind == KIND_STATUS:
        raise InvalidItem("a status event goes to POST /events, with a token")
    if kind not in FACT_KINDS:
        raise InvalidItem(f"`{kind_name(kind)}` is not a kind of fact")
    if not fact.record.fact_id.stream:
        raise InvalidItem(f"it needs a `fact_id` with a `stream` of {_STREAM_BYTES} random bytes")
    return fact
