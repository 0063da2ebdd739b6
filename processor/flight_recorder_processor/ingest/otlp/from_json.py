"""Turns OTLP/JSON into the protobuf that it stands for, so that both forms are filtered as one.

OTLP departs from protobuf's own JSON mapping: ids are hex, not base64. Like the Collector, this also
takes enums by name and keys in snake case. It takes the keys of OTLP before 1.0 too.
"""

import base64
import json
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

import msgspec
from opentelemetry.proto.logs.v1.logs_pb2 import SeverityNumber
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.otlp.wire import (
    MESSAGES,
    SCHEMA,
    Field,
    Group,
    InvalidItem,
    Signal,
)
from flight_recorder_proto.privacy.digests import encode_text

# The key of each level of the envelope, and the item's type.
_ENVELOPES: dict[Signal, tuple[str, str, str, str]] = {
    "traces": ("resource_spans", "scope_spans", "spans", "Span"),
    "logs": ("resource_logs", "scope_logs", "log_records", "LogRecord"),
    "metrics": ("resource_metrics", "scope_metrics", "metrics", "Metric"),
}
_EARLIER_NAMES = {
    "scope": "instrumentation_library",
    "scope_spans": "instrumentation_library_spans",
    "scope_logs": "instrumentation_library_logs",
    "scope_metrics": "instrumentation_library_metrics",
    "log_records": "logs",
}
_ENUMS = dict([*Span.SpanKind.items(), *Status.StatusCode.items(), *SeverityNumber.items()])
_MAX_DIGITS = 20
_UNREADABLE = (TypeError, ValueError, OverflowError, KeyError, InvalidOperation)


class JsonSyntaxError(BadInput):
    def __init__(self, reason: str, line: int) -> None:
        super().__init__(f"This is not valid JSON: {reason}.")
        self.line = line


def parse_json(body: bytes) -> Any:
    """Raises BadInput."""
    try:
        try:
            return msgspec.json.decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Slower, but it takes NaN, lone surrogates and raw control characters.
            return json.loads(body.decode(json.detect_encoding(body), "replace"), strict=False)
    except json.JSONDecodeError as error:
        raise JsonSyntaxError(
            f"{error.msg.removesuffix(' at')} at column {error.colno}", error.lineno
        ) from None
    except RecursionError:
        raise BadInput("This JSON is nested too deeply to be read.") from None
    except ValueError:
        raise BadInput("This JSON holds a number too long to be read.") from None


def signals_in(document: object) -> list[Signal]:
    if not isinstance(document, dict):
        return []
    return [signal for signal, (key, *_) in _ENVELOPES.items() if _get(document, key) is not None]


def read_json(document: object, signal: Signal) -> Iterator[Group]:
    """Raises BadInput if the envelope is wrong. A bad item is handed on as InvalidItem."""
    resources_key, scopes_key, items_key, item_type = _ENVELOPES[signal]
    if (found := signals_in(document)) and signal not in found:
        raise BadInput(f"This request holds {found[0]}: send it to /v1/{found[0]}.")
    for resource in _list(document, resources_key):
        for scope in _list(resource, scopes_key):
            items = _list(scope, items_key)
            try:
                shared = (*_header(resource, "resource", "Resource"), *_header(scope, "scope", "Scope"))
            except InvalidItem as error:
                yield Group(b"", b"", b"", b"", [error] * len(items))
            else:
                yield Group(*shared, [_item(item_type, item) for item in items])


@cache
def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _get(parent: dict[str, Any], name: str) -> Any:
    value = parent.get(_camel(name), parent.get(name))
    if not value and name in _EARLIER_NAMES:
        return _get(parent, _EARLIER_NAMES[name]) or value
    return value


def _list(parent: object, name: str) -> list[Any]:
    if not isinstance(parent, dict):
        raise BadInput(f"This is not an OTLP export request: expected an object with `{_camel(name)}`.")
    value = _get(parent, name)
    if not isinstance(value, list | None):
        raise BadInput(f"This is not an OTLP export request: `{_camel(name)}` must be an array.")
    return value or []


def _header(parent: dict[str, Any], name: str, message_type: str) -> tuple[bytes, bytes]:
    header, schema_url = _item(message_type, _get(parent, name) or {}), _get(parent, "schema_url")
    if isinstance(header, InvalidItem):
        raise InvalidItem(f"in its {name}, {header}")
    return header, encode_text(schema_url) if isinstance(schema_url, str) else b""


def _item(message_type: str, value: object) -> bytes | InvalidItem:
    if isinstance(value, InvalidItem):
        return value
    try:
        return _serialise(message_type, value)
    except InvalidItem as error:
        return error.with_traceback(None)
    except RecursionError:
        return InvalidItem("a value is nested too deeply (limits.nesting)")


def _serialise(message_type: str, value: object) -> bytes:
    message = MESSAGES[message_type]()
    _fill(message, message_type, value)
    data: bytes = message.SerializeToString()
    return data


def _fill(message: Any, message_type: str, value: object) -> None:
    if not isinstance(value, dict):
        raise InvalidItem(f"a {message_type} is not a JSON object")
    fields = _FIELDS[message_type]
    for key, item in value.items():
        if item is None or (field := fields.get(key)) is None:
            continue
        try:
            if field.repeated:
                elements = _typed(item, list)
                getattr(message, field.name).extend(
                    [_serialise(field.kind, {} if element is None else element) for element in elements]
                )
            elif field.kind in SCHEMA:
                child = getattr(message, field.name)
                child.SetInParent()
                _fill(child, field.kind, item)
            else:
                setattr(message, field.name, _SCALARS.get(field.kind, _integer)(item))
        except _UNREADABLE:
            expected = "an array" if field.repeated else _EXPECTED.get(field.kind, f"a valid {field.kind}")
            raise InvalidItem(f"`{key}` is not {expected}") from None


def _typed(value: object, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError
    return value


def _integer(value: Any) -> int:
    if type(value) is int:
        return value
    # Through Decimal, so that "1e3" is read and nothing past 2^53 is rounded.
    number = Decimal(value if type(value) is str else repr(_typed(value, float)))
    if number.adjusted() > _MAX_DIGITS or number != number.to_integral_value():
        raise ValueError
    return int(number)


def _double(value: Any) -> float:
    if isinstance(value, bool):
        raise TypeError
    return float(value)


def _base64(value: object) -> bytes:
    text = _typed(value, str).rstrip("=")
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_")


def _id(value: object) -> bytes:
    text = _typed(value, str)
    # Protobuf's stock JSON writer gives base64. For an id that ends in padding, which hex never does.
    return _base64(text) if text.endswith("=") else bytes.fromhex(text)


def _enum(value: Any) -> int:
    return _ENUMS[value] if isinstance(value, str) and not value.isdecimal() else _integer(value)


_SCALARS: dict[str, Callable[[Any], object]] = {
    "text": lambda value: encode_text(_typed(value, str)),
    "bool": lambda value: _typed(value, bool),
    "double": _double,
    "bytes": _base64,
    "id": _id,
    "enum": _enum,
}
_EXPECTED = {"text": "a string", "id": "hexadecimal", "bytes": "base64", "fixed64": "a time in nanoseconds"}
_FIELDS: dict[str, dict[str, Field]] = {
    name: {key: field for field in fields for key in (field.name, _camel(field.name))}
    for name, fields in SCHEMA.items()
}
