"""Creates and revokes tokens, in the log's writer. No token works that the chain does not show as live."""

import threading
from typing import Any, get_args

import msgspec

from flight_recorder_processor.access.tokens import NAME, Token, TokenTable, hash_secret, new_secret
from flight_recorder_processor.base.callers import LOCAL_OWNER, Role
from flight_recorder_processor.base.errors import BadInput, NotFound, Unavailable
from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.privacy.masking import mask_identifier
from flight_recorder_proto.record_pb2 import KIND_ACCESS, AccessEvent, Erasable, Record

ADMIN_NAME = "admin"
ADMIN_VARIABLE = "FLIGHT_RECORDER_ADMIN_TOKEN"
# For each log whose server last started with ADMIN_VARIABLE, a keyed digest of its value.
ENVIRONMENT_NAMESPACE = "environment-token"

MAX_OWNER_CHARACTERS = 256
_LATEST_EXPIRY = 2**63 - 1

_changing = threading.Lock()


def create_token(
    recorder: Recorder, name: str, role: Role, owner: str, delegates: bool, expires: int
) -> dict[str, Any]:
    now = recorder.writer.clock()
    check_new_token(name, role, owner, delegates, expires, now)
    if name == ADMIN_NAME and set_by_environment(recorder.store):
        raise BadInput(f"The token named {name} is the one that {ADMIN_VARIABLE} sets. Choose another name.")
    chained_owner = owner
    if owner != LOCAL_OWNER:
        # As ingest names an `on_behalf_of`, so that a delegating collector's records reach this owner.
        chained_owner = Privacy(recorder.config.privacy, recorder.digest_key).person(owner, Erasable())
    secret = new_secret(name)
    token = Token(name, role, hash_secret(secret), chained_owner, delegates, created=now, expires=expires)
    add_token(recorder, token, owner)
    return {"token": secret, **describe(token, now)}


def check_new_token(name: str, role: str, owner: str, delegates: bool, expires: int, now: int) -> None:
    if not NAME.fullmatch(name) or mask_identifier(name) != name:
        raise BadInput(
            "A token's name is 1 to 64 letters, digits, dots, dashes and underscores, starts with a letter "
            "or digit, and is no secret: it is written into every record."
        )
    if role not in get_args(Role):
        raise BadInput(f"{role!r} is not a role. Choose from {', '.join(get_args(Role))}.")
    plain = owner.isprintable() and owner == owner.strip() and mask_identifier(owner) == owner
    if not plain or not 0 < len(owner) <= MAX_OWNER_CHARACTERS:
        raise BadInput(
            f"An owner is a user's id or e-mail address: 1 to {MAX_OWNER_CHARACTERS} printable characters, "
            "with no space at either end and no secret."
        )
    if delegates and role != "ingest":
        raise BadInput("Only an ingest token can speak for other owners. To read for all, use --role audit.")
    if expires and not now < expires <= _LATEST_EXPIRY:
        raise BadInput("A token's expiry must be in the future, and before the year 2262.")


def add_token(recorder: Recorder, token: Token, owner_name: str = LOCAL_OWNER) -> None:
    table = TokenTable(recorder.store)
    with _changing:
        earlier = table.get(token.name)
        if earlier and earlier.status(token.created) == "active":
            raise BadInput(f"A token named {token.name} exists. Revoke it first, or choose another name.")
        record_change(recorder, "token_create", token, owner_name=owner_name)
        if not table.replace(earlier, token):
            record_change(recorder, "token_abandon", token, detail="another node took the name first")
            raise BadInput(f"Another node has just made a token named {token.name}. Choose another name.")


def revoke_token(recorder: Recorder, name: str) -> dict[str, Any]:
    table, now = TokenTable(recorder.store), recorder.writer.clock()
    with _changing:
        token = table.get(name) if NAME.fullmatch(name) else None
        if name == ADMIN_NAME and set_by_environment(recorder.store) and (not token or token.generated):
            raise BadInput(
                f"The token {name} is set by {ADMIN_VARIABLE}. Change or unset that, then restart serve."
            )
        if token is None:
            raise NotFound("No token has that name. `flight-recorder token list` shows the names.")
        if not token.revoked:
            active, token = token, msgspec.structs.replace(token, revoked=now)
            if not table.replace(active, token):
                raise Unavailable(f"Another node has just changed the token {name}. Try again.")
            record_change(recorder, "token_revoke", token)
    return describe(token, now)


def list_tokens(store: Store, now: int) -> list[dict[str, Any]]:
    tokens = TokenTable(store).all()
    if not set_by_environment(store):
        return [describe(token, now) for token in tokens]
    admin = describe(Token(ADMIN_NAME, "admin", b""), now) | {"set_by": ADMIN_VARIABLE}
    # On a shared store, the generated token still works on any node that lacks the variable.
    return [admin, *(describe(token, now) for token in tokens if store.shared or not token.generated)]


def set_by_environment(store: Store) -> bool:
    return bool(store.state.items(ENVIRONMENT_NAMESPACE))


def describe(token: Token, now: int) -> dict[str, Any]:
    times = {"created": token.created, "expires": token.expires, "revoked": token.revoked}
    return {
        "name": token.name,
        "role": token.role,
        "owner": token.owner,
        "delegates": token.delegates,
        "status": token.status(now),
        **{key: format_time(time) if time else None for key, time in times.items()},
    }


def record_change(
    recorder: Recorder, action: str, token: Token, *, detail: str = "", owner_name: str = ""
) -> None:
    """Records the change under the token's owner, so that no other reader learns of that owner."""
    event = AccessEvent(
        action=action,
        target=token.name,
        role=token.role,
        owner=token.owner,
        expires_unix_nano=token.expires,
        delegates=token.delegates,
        detail=detail,
    )
    pseudonymous = owner_name not in ("", token.owner)
    names = Erasable(names=[Erasable.Text(key=token.owner, value=owner_name)]) if pseudonymous else None
    recorder.writer.append(
        [NewRecord(Record(kind=KIND_ACCESS, access=event).SerializeToString(), token.owner, names)]
    )
