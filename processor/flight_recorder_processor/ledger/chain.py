"""The bytes of a chained record: the recorder's stamp (fields 1 to 8), then the sender's body.

Joined protobuf messages parse as one, so a body is serialised once, outside the writer's lock.
"""

from hashlib import sha256

from flight_recorder_proto.record_pb2 import (
    KIND_DAY_SEAL,
    KIND_KEY_ROTATION,
    KIND_LOG_START,
    KIND_PRUNE,
)

FORMAT_VERSION = 1

# Verification needs these for the life of the log, so each has a block of its own and outlives a prune.
STRUCTURAL_KINDS = frozenset({KIND_LOG_START, KIND_DAY_SEAL, KIND_KEY_ROTATION, KIND_PRUNE})

_LAST_STAMP_FIELD = 8
_VARINT, _FIXED64 = 0, 1


def genesis_hash(origin: str) -> bytes:
    """The `prev_hash` of record 0."""
    return sha256(origin.encode()).digest()


def commit_to_erasable(erasable: bytes) -> bytes:
    return sha256(b"flight-recorder/erasable/v1\0" + erasable).digest()


def encode_link(seq: int, time_unix_nano: int, prev_hash: bytes) -> bytes:
    """Fields 1 to 3, as protobuf would write them."""
    time_and_hash = b"\x11" + time_unix_nano.to_bytes(8, "little") + b"\x1a\x20" + prev_hash
    return b"\x08" + _encode_varint(seq) + time_and_hash if seq else time_and_hash


def body_of(raw: bytes) -> bytes:
    """A stored record without its stamp."""
    offset = 0
    while offset < len(raw) and raw[offset] >> 3 <= _LAST_STAMP_FIELD:
        wire_type = raw[offset] & 7
        if wire_type == _FIXED64:
            offset += 9
            continue
        value, offset = _decode_varint(raw, offset + 1)
        if wire_type != _VARINT:
            offset += value
    return raw[offset:]


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _decode_varint(data: bytes, offset: int) -> tuple[int, int]:
    value = shift = 0
    while data[offset] & 0x80:
        value |= (data[offset] & 0x7F) << shift
        offset += 1
        shift += 7
    return value | data[offset] << shift, offset + 1
