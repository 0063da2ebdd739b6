"""A status event's two index terms: its id, and its place in the feed. Neither holds erasable text.

The feed term is `!e`, a position (time, seq, id), and then a short mark for each filterable value.
So one descending scan pages the feed, and skips most events that a filter excludes without loading them.
"""

import struct
from collections.abc import Iterator
from zlib import crc32

from flight_recorder_proto.record_pb2 import Record

FEED = b"!e"
POSITION = struct.Struct(">QQI")

_MAX_MARKS = 64


def event_terms(record: Record) -> tuple[bytes, bytes]:
    marks = [mark(*pair) for pair in filterable_values(record)][:_MAX_MARKS]
    return id_term(record.status.id), FEED + position(record) + b"".join(marks)


def id_term(event_id: str) -> bytes:
    return b"!i" + event_id.encode(errors="replace")[:64]


def position(record: Record) -> bytes:
    return POSITION.pack(record.time_unix_nano, record.seq, crc32(record.status.id.encode()))


def mark(field: str, value: str) -> bytes:
    return crc32(f"{field}={value}".encode(errors="replace")).to_bytes(4)


def filterable_values(record: Record) -> Iterator[tuple[str, str]]:
    status = record.status
    values = {
        "owner": record.owner,
        "source": status.source,
        "event_type": status.event_type,
        "severity": status.severity,
        "agent": status.agent,
        "actor": status.actor,
        "on_behalf_of": record.provenance.on_behalf_of,
        "task_id": status.task_id,
        "run": record.run,
    }
    yield from ((field, value) for field, value in values.items() if value)
    yield from (("tag", tag) for tag in status.tags)
