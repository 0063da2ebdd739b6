"""Where the digest key is kept: a named file, a shared store, or the data folder."""

import secrets
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.text import decode_text

DIGEST_KEY_FILE = "digest.key"

_KEY_BYTES = 32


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


def digest_key_if_there(config: Config, store: Store) -> DigestKey | None:
    """A copy of a log is often handed over without its keys, and nearly everything works without."""
    try:
        return load_digest_key(config, store)
    except BadInput:
        return None


def share_digest_key(store: Store, key: DigestKey) -> bool:
    """Makes `key` a shared store's, unless it has one. Returns whether the store's key is now `key`."""
    store.state.swap("keys", "digest", None, key.secret)
    return store.state.get("keys", "digest") == key.secret


def _read_key_file(path: Path) -> DigestKey:
    try:
        secret = bytes.fromhex(decode_text(path.read_bytes()))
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
