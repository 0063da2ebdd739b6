"""The keyed half of a keyed digest. One key serves a whole deployment, and it is not the signing key."""

import hashlib
import secrets
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.privacy.digests import Domain, domain_hash, encode_text
from flight_recorder_proto.record_pb2 import Digest

DIGEST_KEY_FILE = "digest.key"
PSEUDONYM_PREFIX = "person_"

_KEY_BYTES = 32
_HMAC_BYTES = 16
_SHA256_BLOCK = 64


class DigestKey:
    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.id = hashlib.sha256(b"flight-recorder/digest-key-id\0" + secret).hexdigest()[:8]
        # RFC 2104, with the two padded keys hashed once: this runs several times for every span.
        padded = secret.ljust(_SHA256_BLOCK, b"\0")
        self._inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in padded))
        self._outer = hashlib.sha256(bytes(byte ^ 0x5C for byte in padded))

    def hmac(self, unkeyed_hash: bytes) -> bytes:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(unkeyed_hash)
        outer.update(inner.digest())
        return outer.digest()[:_HMAC_BYTES]

    def keyed(self, unkeyed: Digest) -> Digest:
        """What is stored for a digest that an agent sent."""
        return Digest(hmac=self.hmac(unkeyed.sha256), key_id=self.id, length=unkeyed.length)

    def digest(self, domain: Domain, value: str | bytes) -> Digest:
        data = encode_text(value) if isinstance(value, str) else value
        return Digest(hmac=self.hmac(domain_hash(domain, data)), key_id=self.id, length=len(data))

    def pseudonym(self, person: str) -> str:
        """The stable name under which the chain knows a person whose own is erasable."""
        return PSEUDONYM_PREFIX + self.digest("person", person).hmac.hex()


def load_digest_key(config: Config, store: Store, *, create: bool = False) -> DigestKey:
    """From the configured file; else from a shared store; else from the data folder."""
    if config.digest_key_file:
        return _read_key_file(Path(config.digest_key_file))
    if store.shared:
        if create:
            share_digest_key(store, DigestKey(secrets.token_bytes(_KEY_BYTES)))
        if secret := store.state.get("keys", "digest"):
            return DigestKey(secret)
        raise BadInput(f"{store.location} holds no digest key. Set digest_key_file as the nodes have it.")
    path = config.data / DIGEST_KEY_FILE
    if create and not path.exists():
        write_private_file(path, secrets.token_hex(_KEY_BYTES).encode() + b"\n")
    return _read_key_file(path)


def share_digest_key(store: Store, key: DigestKey) -> bool:
    """Makes `key` a shared store's, unless it has one. Returns whether the store's key is now `key`."""
    store.state.swap("keys", "digest", None, key.secret)
    return store.state.get("keys", "digest") == key.secret


def _read_key_file(path: Path) -> DigestKey:
    try:
        secret = bytes.fromhex(path.read_text("utf-8-sig"))
    except OSError as error:
        raise BadInput(
            f"The digest key {path} cannot be read: {error.strerror}. Restore it from a backup: "
            "under a new key, no pseudonym or digest would match the earlier ones."
        ) from None
    except ValueError:
        secret = b""
    if len(secret) != _KEY_BYTES:
        raise BadInput(f"{path} must hold {2 * _KEY_BYTES} hex digits, as from `openssl rand -hex 32`.")
    return DigestKey(secret)
