"""Builds OTLP/JSON from the plain values of other formats."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from flight_recorder_processor.ingest.otlp.wire import InvalidItem

OtlpJson = dict[str, Any]
_Shape = TypeVar("_Shape")


def any_value(value: object) -> OtlpJson:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": value}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [any_value(element) for element in value]}}
        case dict():
            return {"kvlistValue": {"values": key_values(value)}}
    return {"stringValue": value}


def key_values(attributes: Mapping[str, object] | None) -> list[OtlpJson]:
    return [{"key": key, "value": any_value(value)} for key, value in (attributes or {}).items()]


def request_of(item: object, shape: type[_Shape], convert: Callable[[_Shape], OtlpJson]) -> OtlpJson:
    """The request that holds one item. If the item lacks the shape, it holds the reason, to fail alone."""
    try:
        return convert(msgspec.convert(item, shape, strict=False))
    except msgspec.ValidationError as error:
        return span_request(InvalidItem(str(error)), {}, {})


def span_request(span: OtlpJson | InvalidItem, resource: OtlpJson, scope: OtlpJson) -> OtlpJson:
    """`resource` has the keys `resource` and `schemaUrl`."""
    return {"resourceSpans": [{**resource, "scopeSpans": [{"scope": scope, "spans": [span]}]}]}
