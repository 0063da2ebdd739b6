"""The lines of a JSON Lines export, for whoever writes or verifies one. Nothing here does I/O.

    {"range": {...}}                 opens a partial section: see `ExportRange`
    {"seq": 0, ..., "raw": "..."}    a record: see record_json.py
    {"checkpoint": "<signed note>"}  signs the tree as it stands at this line
    {"unsigned": {...}}              a record that its node never signed: see `UnsignedLine`

A file is one or more sections, each about one log. A section opens with a range line or, if it leaves
nothing out, with record 0. To verify one, grow an empty Merkle tree: before each record and each checkpoint,
add those of the range's stretches that begin at the tree's size and end at or before that record's seq or
that checkpoint's size; then add the record's hash, or compare the checkpoint's root. Unsigned lines
belong to no section.
"""

import json
from collections.abc import Set
from typing import Annotated, Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from flight_recorder_processor.ledger.notes import decode_base64
from flight_recorder_processor.records.json_form import Json, record_json, unknown_parts
from flight_recorder_proto.record_pb2 import Record

RANGE_VERSION = 1

_Seq = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]
_Hash = Annotated[str, msgspec.Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")]


class MalformedLine(ValueError):
    pass


class Stretch(msgspec.Struct, frozen=True):
    """Records [start, end) that a section leaves out. The one from 0 is the tree's frontier."""

    start: _Seq
    end: _Seq
    hashes: list[_Hash]
    """Of the subtrees `covering_nodes(start, end)`."""


class ExportRange(msgspec.Struct, frozen=True, kw_only=True):
    version: int = RANGE_VERSION
    log: str
    start: _Seq
    end: _Seq | None
    """The section's records lie in [start, end). None in a day file, which grows."""
    selection: dict[str, str]
    """Why records are left out, as the writer claims: run, since, until, owner, kinds, day or pruned."""
    skipped: list[Stretch]
    """Ascending. With the section's records they make up the tree from 0, and none spans a checkpoint."""
    keys: list[bytes]
    """The bytes of the log_start record, then of each key_rotation record, up to the first checkpoint."""


class RecordLine(NamedTuple):
    raw: bytes
    fields: Json


class UnsignedLine(NamedTuple):
    """A record that no checkpoint covers. It could be forged, so it is wrapped and never looks verified."""

    record: RecordLine


class CheckpointLine(NamedTuple):
    note: str


def compact_json(document: object) -> str:
    """ASCII, so that no reader finds a line break or a terminal command in it."""
    return json.dumps(document, separators=(",", ":")).replace("\x7f", "\\u007f")


def json_line(document: object) -> bytes:
    return compact_json(document).encode() + b"\n"


def format_record(raw: bytes) -> bytes:
    return json_line(record_json(raw))


def format_unsigned(record_line: bytes) -> bytes:
    return b'{"unsigned":%b}\n' % record_line.rstrip()


def format_checkpoint(note: str) -> bytes:
    return json_line({"checkpoint": note})


def format_range(stated: ExportRange) -> bytes:
    return json_line({"range": msgspec.to_builtins(stated)})


def parse_line(line: str | bytes) -> ExportRange | RecordLine | UnsignedLine | CheckpointLine:
    """Raises MalformedLine."""
    try:
        match json.loads(line, object_pairs_hook=_without_repeated_keys):
            case {"raw": str(raw)} as fields:
                return RecordLine(decode_base64(raw, "`raw`"), fields)
            case {"unsigned": {"raw": str(raw)} as fields, **rest} if not rest:
                return UnsignedLine(RecordLine(decode_base64(raw, "`raw`"), fields))
            case {"checkpoint": str(note), **rest} if not rest:
                return CheckpointLine(note)
            case {"range": {"version": int(version)}} if version > RANGE_VERSION:
                raise ValueError("its range was written by a newer version of flight-recorder")
            case {"range": dict(stated), **rest} if not rest:
                return msgspec.convert(stated, ExportRange)
    except json.JSONDecodeError as error:
        raise MalformedLine(f"it is not JSON: {error.msg} at column {error.colno}") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise MalformedLine(str(error)) from None
    raise MalformedLine("it is neither a record, a checkpoint nor a range")


def disagreeing_keys(line: RecordLine) -> list[str]:
    """The readable fields that were changed, added or removed. `raw`, if it is not a record at all."""
    try:
        expected = record_json(line.raw)
    except DecodeError:
        return ["raw"]
    keys = expected.keys() | line.fields.keys()
    return sorted(key for key in keys if not _same(expected.get(key, ...), line.fields.get(key, ...)))


def is_by_newer_version(line: RecordLine) -> bool:
    """Whether the line disagrees with its bytes only where these hold what this version cannot name."""
    try:
        return _same(record_json(line.raw), line.fields, set(unknown_parts(Record.FromString(line.raw))))
    except DecodeError:
        return False


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> Json:
    # Readers differ on which of two values counts, so a second one could show what was never verified.
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("it has the same key twice")
    return fields


def _same(expected: object, found: object, unknown: Set[str | None] = frozenset()) -> bool:
    """Equality that tells `true` from 1, but not 1.0 from 1, which tools such as jq rewrite."""
    if isinstance(expected, dict) and isinstance(found, dict):
        same_keys = expected.keys() <= found.keys() if None in unknown else expected.keys() == found.keys()
        return same_keys and all(_same(expected[key], found[key], unknown) for key in expected)
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(
            _same(ours, theirs, unknown) for ours, theirs in zip(expected, found, strict=True)
        )
    if isinstance(expected, str) and expected in unknown:
        return isinstance(found, str)
    return expected == found and isinstance(expected, bool) == isinstance(found, bool)
