"""Makes the agent's values fit to leave the process."""

import json
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath
from uuid import UUID

from flight_recorder_proto.privacy.digests import encode_text
from flight_recorder_proto.privacy.masking import is_email, mask_identifier, mask_text

MAX_TEXT_LENGTH = 4096


def as_text(value: object) -> str:
    """Valid UTF-8 for a name or an id. Other objects give "": their `__str__` is the agent's code."""
    if type(value) is str and value.isascii():
        return value
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str | int | PurePath | UUID):
        return ""
    text = value if type(value) is str else str(value)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def identifier(value: object) -> str:
    text = as_text(value)
    return text and mask_identifier(text)[:MAX_TEXT_LENGTH]


def prose(value: object) -> str:
    text = as_text(value)
    return text and mask_text(text)[:MAX_TEXT_LENGTH]


def person(value: object) -> str:
    """An e-mail address is left for the recorder, which replaces it with a pseudonym."""
    text = as_text(value)
    return text if text and is_email(text) else identifier(text)


def content_bytes(value: object) -> bytes | None:
    """What a hash of an argument or a result covers, or None if it has no stable form."""
    if isinstance(value, str):
        return encode_text(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    try:
        return json.dumps(value, sort_keys=True, separators=(",", ":"), default=_plain).encode()
    except Exception:
        return None


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return value.hex()
    if text := as_text(value):
        return text
    raise TypeError
