"""Whether two records can be one and the same item, filtered by two releases or under two configurations.

What the recorder concluded from a span or a log event is ignored. What was sent must agree, except where
one record masks or withholds a text that the other keeps. Content counts, through its keyed digest.
"""

import re
from typing import Any

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_SPAN, Access, Record

_OTLP_PARTS: dict[str, type[Message]] = {
    "span": Span,
    "log": LogRecord,
    "resource": Resource,
    "scope": InstrumentationScope,
}
# The highest field number of each message in the first release. A recorder drops the fields and
# the enum values of a fact that it does not know.
_ALWAYS_KNOWN = {
    "Record": 35,
    "Provenance": 8,
    "Call": 8,
    "Access": 18,
    "Range": 3,
    "Retrieval": 6,
    "Hit": 3,
    "Decision": 5,
    "Taint": 2,
    "Gap": 3,
    "Commit": 5,
    "Lease": 3,
    "FactId": 2,
    "Digest": 4,
}
_ALWAYS_KNOWN_VALUES = {"Result": 3, "Reason": 8, "Origin": 3, "Change": 2, "Operation": 2}
_KEYED = re.compile(r"\[withheld:\d+:[0-9a-f]+:[0-9a-f]+\]|person_[0-9a-f]{32}|~[0-9a-f]{16}$")
_HIDDEN = re.compile(rf"{_KEYED.pattern}|\[masked:\w+\]|REDACTED|…|(?<=[\"'])\?(?=[\"'])")
_WITHHELD = re.compile(r"\[withheld:(\d+):[0-9a-f:]+\]")


def is_refiltered(stored: Record, resent: Record) -> bool:
    """Whether `resent` can be `stored` sent again. Both are bodies, without the recorder's stamp."""
    if resent.kind not in (KIND_SPAN, KIND_LOG):
        return _same_message(stored, resent)
    try:
        return all(
            _same_message(
                kind.FromString(getattr(stored.otlp, part)), kind.FromString(getattr(resent.otlp, part))
            )
            for part, kind in _OTLP_PARTS.items()
        )
    except DecodeError:
        return False


def _same_message(stored: Message, resent: Message) -> bool:
    if stored == resent:
        return True
    if (
        isinstance(stored, AnyValue)
        and isinstance(resent, AnyValue)
        and stored.WhichOneof("value") != resent.WhichOneof("value")
    ):
        return bool(_WITHHELD.fullmatch(stored.string_value or resent.string_value))
    old, new = dict(stored.ListFields()), dict(resent.ListFields())
    for field in old.keys() | new.keys():
        if field in old and field in new:
            if not _same_value(old[field], new[field]):
                return False
        elif not _may_be_missing(stored, field, new.get(field)):
            return False
    return True


def _may_be_missing(stored: Message, field: Any, resent_value: Any) -> bool:
    # It is there only if masking altered the path.
    if isinstance(stored, Access) and field.name == "identity":
        return True
    if resent_value is None:
        return False
    if field.enum_type and resent_value > _ALWAYS_KNOWN_VALUES.get(field.enum_type.name, resent_value):
        return True
    return bool(field.number > _ALWAYS_KNOWN.get(stored.DESCRIPTOR.name, field.number))


def _same_value(stored: Any, resent: Any) -> bool:
    if isinstance(stored, Message):
        return _same_message(stored, resent)
    if isinstance(stored, str):
        return stored == resent or _same_text(stored, resent)
    if isinstance(stored, bytes | int | float):
        return bool(stored == resent)
    return len(stored) == len(resent) and all(map(_same_value, stored, resent))


def _same_text(one: str, other: str) -> bool:
    """Whether two texts that differ can be one text, masked or withheld in two ways."""
    if (digests := _KEYED.findall(one)) and (other_digests := _KEYED.findall(other)):
        return digests == other_digests and _same_outline(one, other)
    if _HIDDEN.findall(one) == _HIDDEN.findall(other):  # masked alike, so it is the text that differs
        return False
    for withheld, kept in ((one, other), (other, one)):
        if (marker := _WITHHELD.fullmatch(withheld)) and not _HIDDEN.search(kept):
            return int(marker[1]) == len(kept.encode())
    return _same_outline(one, other)


def _same_outline(one: str, other: str) -> bool:
    """Whether they begin and end alike, as far as both can be read."""
    ours, theirs = _HIDDEN.split(one), _HIDDEN.split(other)
    begins = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    # A name that was altered has a digest added after its true end.
    ends = [_HIDDEN.split(re.sub(r"~[0-9a-f]{16}$", "", text))[-1] for text in (one, other)]
    return begins and (ends[0].endswith(ends[1]) or ends[1].endswith(ends[0]))
