"""Named tokens. The store keeps each one's hash, and every request reads it, so no node lags a revocation."""

import hashlib
import hmac
import re
import secrets
from typing import Literal

import msgspec

from flight_recorder_processor.base.callers import LOCAL_OWNER, Caller, Role
from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.store.store import Store
from flight_recorder_proto.privacy.digests import encode_text

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")

# A token says its own name, so that one found lying about can be revoked.
_SECRET = re.compile(rf"frt_({NAME.pattern})_[0-9a-f]{{48}}")
_NAMESPACE = "tokens"
# Outlasts the token that set it, whose name may be used again.
_OTHER_OWNERS = ("access", "other-owners")


class Token(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    role: Role
    sha256: bytes
    owner: str = LOCAL_OWNER
    """As the chain names them."""
    delegates: bool = False
    created: int = 0
    expires: int = 0
    revoked: int = 0
    generated: bool = False
    """Made by the first start."""

    @property
    def caller(self) -> Caller:
        return Caller(self.role, self.owner, self.name, self.delegates)

    def status(self, now: int) -> Literal["active", "expired", "revoked"]:
        if self.revoked:
            return "revoked"
        return "expired" if 0 < self.expires <= now else "active"

    def matches(self, sha256: bytes) -> bool:
        return hmac.compare_digest(self.sha256, sha256)


def new_secret(name: str) -> str:
    return f"frt_{name}_{secrets.token_hex(24)}"


def hash_secret(secret: str) -> bytes:
    # A slow hash would add nothing: what is stored stands for 192 random bits or more.
    return hashlib.sha256(encode_text(secret)).digest()


def name_in(secret: str) -> str | None:
    match = _SECRET.fullmatch(secret)
    return match[1] if match else None


class TokenTable:
    def __init__(self, store: Store) -> None:
        self._state = store.state

    def get(self, name: str) -> Token | None:
        value = self._state.get(_NAMESPACE, name)
        return None if value is None else _decode(name, value)

    def all(self) -> list[Token]:
        return [_decode(name, value) for name, value in self._state.items(_NAMESPACE).items()]

    def replace(self, old: Token | None, new: Token) -> bool:
        """Returns False, and changes nothing, if the name no longer belongs to `old`."""
        stored = self._state.get(_NAMESPACE, new.name)
        if (None if stored is None else _decode(new.name, stored)) != old:
            return False
        if new.owner != LOCAL_OWNER or new.delegates:
            self._state.put(*_OTHER_OWNERS, b"1")
        return self._state.swap(_NAMESPACE, new.name, stored, msgspec.json.encode(new))

    def has_had_other_owners(self) -> bool:
        """Whether any token was ever made that is, or can speak for, an owner other than `local`."""
        return self._state.get(*_OTHER_OWNERS) is not None


_DECODER = msgspec.json.Decoder(Token)


def _decode(name: str, value: bytes) -> Token:
    try:
        return _DECODER.decode(value)
    except (msgspec.DecodeError, TypeError):
        raise DamagedLog(
            f"The stored token {name} cannot be read. Restore the store from a backup."
        ) from None
