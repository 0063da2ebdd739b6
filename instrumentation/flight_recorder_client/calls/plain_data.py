"""Turns the application's objects into the plain data that the planner reads."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import msgspec

from flight_recorder_client.base.text import as_text
from flight_recorder_proto.tools.search_results import FIELDS


def plain_or_none(value: object) -> Any:
    """None if any part of it has no plain form."""
    return value if type(value) in (str, int, bool) else _convert(value, _plain)


def plain_hits(value: object) -> Any:
    """For a search's result, in which any object may be a document: only what names one is taken."""
    return _convert(value, _hit_fields)


def field_of(holder: object, key: str) -> object:
    if isinstance(holder, Mapping):
        return holder.get(key)
    try:
        return getattr(holder, key, None)
    except Exception:
        return None


def _convert(value: object, hook: Callable[[Any], object]) -> Any:
    try:
        plain = msgspec.to_builtins(value, str_keys=True, builtin_types=(bytes,), enc_hook=hook)
        # That leaves tuples, which come back as lists.
        return msgspec.msgpack.decode(msgspec.msgpack.encode(plain))
    except Exception:
        return None


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if text := as_text(value):
        return text
    if isinstance(value, Real):
        return float(value)
    if hasattr(type(value), "__pydantic_fields_set__"):
        return vars(value)
    raise TypeError


def _hit_fields(value: Any) -> object:
    try:
        return _plain(value)
    except TypeError:
        return {key: field for key in FIELDS if (field := field_of(value, key)) is not None}
