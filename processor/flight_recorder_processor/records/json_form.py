"""The readable JSON of a record: a pure function of its bytes, so that `verify FILE` can compare the two.

Exports are kept for years, so the JSON of existing bytes never changes. A new key comes only with a new
field of record.proto, which older records do not have. An enum value without a name is written by number,
as `reason_9`, and whoever names it later must keep accepting that. Fields keep their names, except that:

- `x_unix_nano` is `x`, in RFC 3339; hashes are `sha256:HEX`, other bytes hex, and enums lower-case names;
- an integer past 2**53 and a float that is not finite are strings;
- the provenance is at the top level, so the `lease` message is `lease_terms`;
- a span's or a log event's `name` and `attributes` are at the top level, and the rest under `otlp`.
"""

import base64
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.ledger.merkle import leaf_hash
from flight_recorder_proto.record_pb2 import KIND_COMMIT, Otlp, Record

Json = dict[str, Any]

_LARGEST_EXACT_INTEGER = 1 << 53
_SINGLE = (str, bytes, int, float, Message)
_TIME_SUFFIX = "_unix_nano"
_HASH_SUFFIXES = ("sha256", "hash", "commitment")
# Fields whose zero value says something, and so is written out.
_SHOWN_WHEN_ZERO: dict[str, Json] = {
    "Range": {"unit": "line", "start": 0},
    "Retrieval": {"operation": "search"},
    "Taint": {"external": False},
    "FactId": {"counter": 0},
    "DaySeal": {"first_seq": 0},
    "ManifestSeal": {"entries": 0, "records": 0, "complete": False},
}
_SPAN_KINDS = {1: "internal", 2: "server", 3: "client", 4: "producer", 5: "consumer"}
_STATUS_CODES = {1: "ok", 2: "error"}


def record_json(raw: bytes) -> Json:
    """A line of `export --format jsonl`. Raises DecodeError if `raw` is not a record."""
    return readable_fields(Record.FromString(raw)) | {
        "hash": format_hash(leaf_hash(raw)),
        "raw": base64.b64encode(raw).decode(),
    }


def readable_fields(record: Record) -> Json:
    """All but `hash` and `raw`. Nested values may be shared: do not change them. Raises DecodeError."""
    fields = message_json(record)
    line: Json = {"seq": _integer(record.seq)}
    line |= {key: fields.pop(key) for key in ("time", "kind", "run") if key in fields}
    if "lease" in fields:
        fields["lease_terms"] = fields.pop("lease")
    line |= fields.pop("provenance", {})
    if record.kind == KIND_COMMIT and "subject" not in fields:
        path = record.writes[0].path if len(record.writes) == 1 else ""
        fields["subject"] = present(path=path, commit=record.commit.id)
    if "otlp" in fields:
        line |= {key: fields["otlp"].pop(key) for key in ("name", "attributes") if key in fields["otlp"]}
    if "prev_hash" in fields:
        fields["prev_hash"] = fields.pop("prev_hash")
    return line | fields


def message_json(message: Message) -> Json:
    """Any message of record.proto, by the rules above."""
    if isinstance(message, Otlp):
        return _otlp_json(message)
    fields: Json = dict(_SHOWN_WHEN_ZERO.get(message.DESCRIPTOR.name, ()))
    for field, value in message.ListFields():
        key, convert = _conversion(field)
        fields[key] = convert(value) if isinstance(value, _SINGLE) else [convert(item) for item in value]
    return fields


def unknown_parts(message: Message) -> Iterator[str | None]:
    """What only a newer version can name: None for each such field, and our spelling of each enum value."""
    yield from [None] * len(UnknownFieldSet(message))
    for field, value in message.ListFields():
        items: Iterable[Any] = [value] if isinstance(value, _SINGLE) else value
        if field.message_type:
            yield from (part for item in items for part in unknown_parts(item))
        elif enum := field.enum_type:
            yield from (_enum_namer(enum)(item) for item in items if item not in enum.values_by_number)


def format_hash(digest: bytes) -> str:
    return f"sha256:{digest.hex()}"


def attributes_json(attributes: Iterable[KeyValue]) -> Json:
    return {attribute.key: value_json(attribute.value) for attribute in attributes}


def value_json(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
        case "int_value":
            return _integer(value.int_value)
        case "double_value":
            return _float(value.double_value)
        case "bytes_value":
            return value.bytes_value.hex()
        case "array_value":
            return [value_json(item) for item in value.array_value.values]
        case "kvlist_value":
            return attributes_json(value.kvlist_value.values)
    return None


@cache
def _conversion(field: Any) -> tuple[str, Callable[[Any], Any]]:
    name: str = field.name
    if name.endswith(_TIME_SUFFIX):
        return name.removesuffix(_TIME_SUFFIX), format_time
    if field.message_type:
        return name, message_json
    if field.enum_type:
        return name, _enum_namer(field.enum_type)
    if field.type == field.TYPE_BYTES:
        return name, format_hash if name.endswith(_HASH_SUFFIXES) else bytes.hex
    if field.type == field.TYPE_DOUBLE:
        return name, _float
    return name, _integer if field.type == field.TYPE_UINT64 else lambda value: value


def _enum_namer(enum: Any) -> Callable[[int], str]:
    prefix = "".join(f"_{letter}" if letter.isupper() else letter for letter in enum.name)[1:].lower() + "_"
    names = {value.number: value.name.lower().removeprefix(prefix) for value in enum.values}
    return lambda number: names.get(number) or f"{prefix}{number}"


def _integer(value: int) -> int | str:
    return value if abs(value) <= _LARGEST_EXACT_INTEGER else str(value)


def _float(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def present(**fields: Any) -> Json:
    """Without those that are empty."""
    return {key: value for key, value in fields.items() if value}


# OTLP's messages are spelled out field by field: their schema grows with the installed library.
def _otlp_json(otlp: Otlp) -> Json:
    own = _span_json(otlp.span) if otlp.span else _log_json(otlp.log)
    return own | present(resource=_resource_json(otlp.resource), scope=_scope_json(otlp.scope))


def _span_json(serialised: bytes) -> Json:
    span = Span.FromString(serialised)
    return present(
        name=span.name,
        attributes=attributes_json(span.attributes),
        span_kind=_SPAN_KINDS.get(span.kind),
        status=present(code=_STATUS_CODES.get(span.status.code), message=span.status.message),
        events=[
            present(
                time=format_time(event.time_unix_nano),
                name=event.name,
                attributes=attributes_json(event.attributes),
            )
            for event in span.events
        ],
        links=[
            present(
                trace_id=link.trace_id.hex(),
                span_id=link.span_id.hex(),
                attributes=attributes_json(link.attributes),
            )
            for link in span.links
        ],
    )


def _log_json(serialised: bytes) -> Json:
    log = LogRecord.FromString(serialised)
    return present(
        name=log.event_name,
        attributes=attributes_json(log.attributes),
        severity_number=log.severity_number,
        severity_text=log.severity_text,
        body=value_json(log.body),
    )


@lru_cache(maxsize=256)
def _resource_json(serialised: bytes) -> Json:
    return attributes_json(Resource.FromString(serialised).attributes)


@lru_cache(maxsize=256)
def _scope_json(serialised: bytes) -> Json:
    scope = InstrumentationScope.FromString(serialised)
    return present(name=scope.name, version=scope.version, attributes=attributes_json(scope.attributes))
