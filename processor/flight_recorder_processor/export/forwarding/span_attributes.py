"""A document's fields as span attributes, none of them longer than a backend keeps."""

from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from flight_recorder_processor.export.formats.jsonl_format import compact_json
from flight_recorder_processor.records.json_form import Json


def flatten(prefix: str, fields: Json, limit: int) -> Iterator[KeyValue]:
    """Text past `limit` bytes goes on in `KEY.2`, `KEY.3` and so on."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from flatten(f"{prefix}{key}.", value, limit)
        elif isinstance(value, bool | int | float):
            yield KeyValue(key=prefix + key, value=_number(value))
        else:
            text = value if isinstance(value, str) else compact_json(value)
            for number, piece in enumerate(_pieces(text, limit), 1):
                name = prefix + key if number == 1 else f"{prefix}{key}.{number}"
                yield KeyValue(key=name, value=AnyValue(string_value=piece))


def _number(value: Any) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(double_value=value)


def _pieces(text: str, limit: int) -> Iterator[str]:
    start = 0
    while True:
        # A character that straddles the limit is left for the next piece.
        piece = text[start : start + limit].encode()[:limit].decode(errors="ignore")
        yield piece
        start += len(piece)
        if start >= len(text):
            return
