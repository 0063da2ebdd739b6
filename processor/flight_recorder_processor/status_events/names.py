"""How the chain spells an event's names."""

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_proto.status_events import split_identity

_IDENTITY_BYTES = 8


def keyed_name(key: DigestKey, masked: str) -> str:
    """A name as the chain holds it: `NAME~DIGEST` if masking altered it, as for spans and facts."""
    name, identity = split_identity(masked)
    return name if identity is None else f"{name}~{key.keyed(identity).hmac[:_IDENTITY_BYTES].hex()}"
