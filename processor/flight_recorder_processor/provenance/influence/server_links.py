"""The channels of an MCP server: a read takes in the earlier writes of its item, or weakly the server's.

Two names tell items apart only if they are of one kind. A key says nothing about an id, and an access
with no name may be of anything there.
"""

from collections.abc import Iterator
from hashlib import blake2b

from flight_recorder_processor.provenance.answers import Via
from flight_recorder_processor.records.index_terms import ANY_SERVER, server_tag
from flight_recorder_proto.record_pb2 import Access
from flight_recorder_proto.resources import SERVER_SCHEME

SERVED = b"m"
"""A server's tag follows, and then a digest."""

_ITEMS = (Access.NAMING_ID, Access.NAMING_KEY, Access.NAMING_ENTITY)


def server_outlets(write: Access) -> list[bytes]:
    return [_of_kind(write, write.naming), *_of_item(write)] if write.server else []


def server_inlets(read: Access) -> list[tuple[bytes, Via]]:
    if not read.server:
        return []
    kinds = [kind for kind in Access.Naming.values() if kind != read.naming or kind == Access.NAMING_NONE]
    inlets: list[tuple[bytes, Via]] = [(channel, "item") for channel in _of_item(read)]
    return inlets + [(_of_kind(read, kind), "resource") for kind in kinds]


def server_tag_in(channel: bytes) -> bytes:
    return channel[len(SERVED) : len(SERVED) + len(ANY_SERVER)]


def _of_kind(access: Access, naming: int) -> bytes:
    return _channel(server_tag(access.server), naming)


def _of_item(access: Access) -> Iterator[bytes]:
    if access.naming in _ITEMS:
        name = access.identity.hmac or access.path.removeprefix(SERVER_SCHEME).partition("/")[2]
        yield _channel(server_tag(access.server), access.naming, name)
        # Each client has a name of its own for a server, but an entity that is unchanged is the same.
        if access.result_digest.hmac:
            yield _channel(ANY_SERVER, access.result_digest.hmac)


def _channel(server: bytes, *parts: object) -> bytes:
    return SERVED + server + blake2b(ascii(parts).encode(), digest_size=8).digest()
