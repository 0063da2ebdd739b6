"""The unkeyed half of a keyed digest: what an agent sends in place of a value.

The recorder applies its HMAC to these hashes, so both sides must form them alike.
"""

from hashlib import sha256
from typing import Literal

from flight_recorder_proto.record_pb2 import Digest

Domain = Literal["content", "session", "person", "identity", "dedupe"]

# How a hash travels in a span attribute. It is not "sha256:", which marks hashes that are kept.
_TEXT_PREFIX = "fr-digest:"


def encode_text(text: str) -> bytes:
    """UTF-8 that never fails, not even on a lone surrogate."""
    return text.encode("utf-8", "surrogatepass")


def domain_hash(domain: Domain, value: bytes) -> bytes:
    return sha256(b"flight-recorder/" + domain.encode() + b"\0" + value).digest()


def unkeyed_digest(domain: Domain, value: str | bytes) -> Digest:
    data = encode_text(value) if isinstance(value, str) else value
    return Digest(sha256=domain_hash(domain, data), length=len(data))


def format_unkeyed(digest: Digest) -> str:
    return f"{_TEXT_PREFIX}{digest.length}:{digest.sha256.hex()}"


def parse_unkeyed(text: str) -> Digest | None:
    """The inverse of `format_unkeyed`, or None for any other text."""
    if not text.startswith(_TEXT_PREFIX):
        return None
    length, _, hexadecimal = text.removeprefix(_TEXT_PREFIX).partition(":")
    try:
        digest = Digest(sha256=bytes.fromhex(hexadecimal), length=int(length))
    except ValueError:
        return None
    return digest if len(digest.sha256) == 32 else None
