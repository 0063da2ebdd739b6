"""OTLP's messages, redeclared one level deep.

Strings and repeated messages are plain bytes here. So invalid UTF-8 or a broken span fails alone, not with
its request, and an attribute can be looked up in a cache by its bytes before it is parsed at all.
"""

import re
from typing import Any, Literal, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from flight_recorder_proto.text import REPLACEMENT

Signal = Literal["traces", "logs", "metrics"]

MAX_ITEM_BYTES = 16 << 20


class InvalidItem(Exception):
    """One span, log record or fact cannot be kept. The message never quotes what was sent."""


def within_size(data: bytes) -> bytes:
    """Filtering can make an item larger, and the store cannot read back a block of any size."""
    if len(data) > MAX_ITEM_BYTES:
        raise InvalidItem(f"it is over {MAX_ITEM_BYTES:,} bytes")
    return data


class Field(NamedTuple):
    name: str
    number: int
    kind: str
    """A protobuf scalar type; "text", "id" or "enum"; or a message of this schema."""
    repeated: bool = False


def _attributes(number: int, dropped_number: int) -> list[Field]:
    return [
        Field("attributes", number, "KeyValue", repeated=True),
        Field("dropped_attributes_count", dropped_number, "uint32"),
    ]


# Field numbers are those of opentelemetry-proto. What is not listed is discarded.
SCHEMA = {
    # The three signals share their envelope.
    "Request": [Field("resources", 1, "ResourceItems", repeated=True)],
    "ResourceItems": [
        Field("resource", 1, "bytes"),
        Field("scopes", 2, "ScopeItems", repeated=True),
        Field("schema_url", 3, "text"),
    ],
    "ScopeItems": [
        Field("scope", 1, "bytes"),
        Field("items", 2, "bytes", repeated=True),
        Field("schema_url", 3, "text"),
    ],
    "Resource": _attributes(1, 2),
    "Scope": [Field("name", 1, "text"), Field("version", 2, "text"), *_attributes(3, 4)],
    "KeyValue": [Field("key", 1, "text"), Field("value", 2, "AnyValue")],
    "AnyValue": [
        Field("string_value", 1, "text"),
        Field("bool_value", 2, "bool"),
        Field("int_value", 3, "int64"),
        Field("double_value", 4, "double"),
        Field("array_value", 5, "ArrayValue"),
        Field("kvlist_value", 6, "KeyValueList"),
        Field("bytes_value", 7, "bytes"),
    ],
    "ArrayValue": [Field("values", 1, "AnyValue", repeated=True)],
    "KeyValueList": [Field("values", 1, "KeyValue", repeated=True)],
    "Span": [
        Field("trace_id", 1, "id"),
        Field("span_id", 2, "id"),
        Field("trace_state", 3, "text"),
        Field("parent_span_id", 4, "id"),
        Field("name", 5, "text"),
        Field("kind", 6, "enum"),
        Field("start_time_unix_nano", 7, "fixed64"),
        Field("end_time_unix_nano", 8, "fixed64"),
        *_attributes(9, 10),
        Field("events", 11, "Event", repeated=True),
        Field("dropped_events_count", 12, "uint32"),
        Field("links", 13, "Link", repeated=True),
        Field("dropped_links_count", 14, "uint32"),
        Field("status", 15, "Status"),
        Field("flags", 16, "fixed32"),
    ],
    "Event": [Field("time_unix_nano", 1, "fixed64"), Field("name", 2, "text"), *_attributes(3, 4)],
    "Link": [
        Field("trace_id", 1, "id"),
        Field("span_id", 2, "id"),
        Field("trace_state", 3, "text"),
        *_attributes(4, 5),
        Field("flags", 6, "fixed32"),
    ],
    "Status": [Field("message", 2, "text"), Field("code", 3, "enum")],
    "LogRecord": [
        Field("time_unix_nano", 1, "fixed64"),
        Field("severity_number", 2, "enum"),
        Field("severity_text", 3, "text"),
        Field("body", 5, "AnyValue"),
        *_attributes(6, 7),
        Field("flags", 8, "fixed32"),
        Field("trace_id", 9, "id"),
        Field("span_id", 10, "id"),
        Field("observed_time_unix_nano", 11, "fixed64"),
        Field("event_name", 12, "text"),
    ],
    "Metric": [
        Field("name", 1, "text"),
        Field("gauge", 5, "Points"),
        Field("sum", 7, "Points"),
        Field("histogram", 9, "Points"),
        Field("exponential_histogram", 10, "Points"),
        Field("summary", 11, "Points"),
    ],
    "Points": [Field("data_points", 1, "Point", repeated=True)],
    "Point": [],
    # Just enough of record.proto to name a fact that does not parse.
    "FactBatch": [Field("facts", 1, "bytes", repeated=True)],
    "Fact": [Field("record", 1, "FactRecord")],
    "FactRecord": [Field("fact_id", 16, "bytes")],
}


def _declare() -> dict[str, Any]:
    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        if name == "AnyValue":
            message.oneof_decl.add(name="value")
        for field in fields:
            declared = message.field.add(name=field.name, number=field.number)
            declared.label = types.LABEL_REPEATED if field.repeated else types.LABEL_OPTIONAL
            if field.repeated or field.kind in ("text", "id"):
                declared.type = types.TYPE_BYTES
            elif field.kind in SCHEMA:
                declared.type, declared.type_name = types.TYPE_MESSAGE, f".{field.kind}"
            else:
                declared.type = getattr(types, f"TYPE_{field.kind.replace('enum', 'int32').upper()}")
            if name == "AnyValue":
                declared.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in SCHEMA}


MESSAGES = _declare()

_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")


def decode_string(data: bytes) -> str:
    """Never fails. A lone surrogate becomes one U+FFFD, however the sender encoded it."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return _SURROGATE.sub(REPLACEMENT.encode(), data).decode("utf-8", "replace")


def is_valid_id(value: bytes, length: int) -> bool:
    return len(value) == length and any(value)


class Group(NamedTuple):
    """The items of one resource and scope, each as serialised protobuf, or why it could not be read."""

    resource: bytes
    resource_schema_url: bytes
    scope: bytes
    scope_schema_url: bytes
    items: list[bytes | InvalidItem]
