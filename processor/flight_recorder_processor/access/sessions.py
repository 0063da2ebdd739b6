"""Console sessions and one-time sign-in links. Each stands for a token, and is good only while that is.

They live hashed in the store, so they survive a restart and work on every node.
"""

import secrets
from typing import NamedTuple

import msgspec

from flight_recorder_processor.access.tokens import hash_secret
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.store.store import Store

LINK_SECONDS = 600
MAX_PER_TOKEN = 100


class Grant(NamedTuple):
    """What a session or a sign-in link stands for."""

    token: str
    """Its name."""
    binding: bytes
    """A keyed digest of its hash, so that a later token of the same name inherits nothing."""
    expires: int


class Grants:
    """The sessions, or the sign-in links, in a store."""

    def __init__(self, store: Store, namespace: str) -> None:
        self._state = store.state
        self._namespace = namespace

    def issue(self, token: str, binding: bytes, now: int, seconds: float) -> str:
        self._sweep(token, now)
        secret = secrets.token_urlsafe(32)
        grant = Grant(token, binding, now + int(seconds * SECOND))
        self._state.put(self._namespace, _key(secret), msgspec.json.encode(grant))
        return secret

    def find(self, secret: str, now: int) -> Grant | None:
        value = self._state.get(self._namespace, _key(secret))
        grant = msgspec.json.decode(value, type=Grant) if value else None
        return grant if grant and now < grant.expires else None

    def end(self, secret: str) -> bool:
        """True for exactly one caller, however many race."""
        # Read first, so that a stranger's guess never takes the store's write lock.
        key = _key(secret)
        return self._state.get(self._namespace, key) is not None and self._state.delete(self._namespace, key)

    def _sweep(self, token: str, now: int) -> None:
        stored = self._state.items(self._namespace)
        grants = {key: msgspec.json.decode(value, type=Grant) for key, value in stored.items()}
        own = sorted((grant.expires, key) for key, grant in grants.items() if grant.token == token)
        expired = {key for key, grant in grants.items() if grant.expires <= now}
        for key in expired.union(key for _, key in own[: 1 - MAX_PER_TOKEN]):
            self._state.delete(self._namespace, key)


def _key(secret: str) -> str:
    return hash_secret(secret).hex()
