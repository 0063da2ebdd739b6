"""Masks an address that is no URL to `is_url`: `jdbc:mysql://…`, `/users?name=…`, `user:password@host`."""

import re
from collections.abc import Collection

from flight_recorder_proto.masking import MARKER_PREFIX
from flight_recorder_proto.resources import mask_query

_CREDENTIALS = re.compile(r"^(//)?[^\s/?:@]*:[^\s/?]*@(?=[^\s/?@]+[/?:])")


def looks_like_address(name: str) -> bool:
    return "=" in name.partition("?")[2] or _CREDENTIALS.match(name) is not None


def mask_address(name: str, keep_query_keys: Collection[str]) -> str:
    base, _, query = _CREDENTIALS.sub(rf"\1{MARKER_PREFIX}url_credentials]@", name).partition("?")
    masked = mask_query(query, keep_query_keys)
    return f"{base}?{masked}" if masked else base
