"""Attribute values as Python sees them. Many emitters put JSON, or a Python `repr`, in a string."""

import ast
import json
import re
import warnings
from contextlib import nullcontext
from typing import Any

import msgspec

from flight_recorder_proto.text import REPLACEMENT

_MAX_REPR_LENGTH = 64 << 10
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}|\\U0000[dD][89a-fA-F][0-9a-fA-F]{2}")
_MAY_WARN = re.compile(r"""\\[^\\'"nrtxuU]|[\d.](?:and|else|for|i[fns]|not|or)""")
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder(order="sorted").encode


def as_text(value: object) -> str:
    """A string as it is, and anything else as JSON with sorted keys."""
    return value if type(value) is str else _encode(value).decode()


def structured(value: Any) -> Any:
    """What a string holding an object, an array or a quoted string stands for; else the value itself."""
    if type(value) is not str or value.lstrip()[:1] not in ("{", "[", '"'):
        return value
    try:
        return _decode(value)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return _read_loosely(value)


def _read_loosely(text: str) -> Any:
    if text.rstrip()[-1] not in '}]"':
        return text
    clean = _SURROGATE_ESCAPE.sub(REPLACEMENT, text)
    try:
        try:
            value = json.loads(clean, strict=False)
        except ValueError:
            if len(clean) > _MAX_REPR_LENGTH:
                return text
            # The filters are the whole process's, so they are touched only where the parser could warn.
            with warnings.catch_warnings(action="ignore") if _MAY_WARN.search(clean) else nullcontext():
                value = ast.literal_eval(clean.strip())
        # Leaves only what JSON can hold.
        return _decode(msgspec.json.encode(value))
    except (
        ValueError,
        TypeError,
        SyntaxError,
        OverflowError,
        RecursionError,
        MemoryError,
        msgspec.MsgspecError,
    ):
        return text


def text_of(value: object) -> str:
    """A string, or an integer that stands for one, such as an id. Anything else is empty."""
    return value if type(value) is str else str(value) if type(value) is int else ""


def first(values: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := values.get(key)) is not None:
            return value
    return None
