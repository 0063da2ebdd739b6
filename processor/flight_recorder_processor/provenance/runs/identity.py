"""When two accesses are of the same resource, or of the same content."""

from hashlib import sha256

from flight_recorder_proto.record_pb2 import Access

_SHORTEST_TELLING_BYTES = 4
_COMMONPLACE = (
    "",
    "\n",
    "{}",
    "[]",
    '""',
    "0",
    "1",
    "ok",
    "OK",
    "true",
    "false",
    "null",
    "None",
    "done",
    "pass",
)
_TRIVIAL_HASHES = frozenset(
    sha256((text + ending).encode()).digest() for text in _COMMONPLACE for ending in ("", "\n", "\r\n")
)
_NOT_TELLING = _TRIVIAL_HASHES | {b""}


def is_trivial(digest: bytes, size: int | None = None) -> bool:
    """Whether unrelated files often have this content, which is then no evidence."""
    return digest in _TRIVIAL_HASHES or (size is not None and size < _SHORTEST_TELLING_BYTES)


def telling_hashes(access: Access) -> set[bytes]:
    if access.HasField("size") and is_trivial(access.sha256, access.size):
        return set()
    return {access.sha256, access.result_sha256} - _NOT_TELLING


def may_be_same_resource(first: Access, second: Access) -> bool:
    """A path with no known repository may be in any."""
    return (
        first.path == second.path
        and (first.repo == second.repo or not first.repo or not second.repo)
        and (
            first.identity.hmac == second.identity.hmac or not first.identity.hmac or not second.identity.hmac
        )
    )


def format_hash(digest: bytes) -> str | None:
    return f"sha256:{digest.hex()}" if digest else None
