"""The first admin token: from the environment, or made by the first start and left in the data folder."""

import os
from contextlib import suppress
from pathlib import Path

from flight_recorder_processor.access.token_changes import (
    ADMIN_NAME,
    ADMIN_VARIABLE,
    ENVIRONMENT_NAMESPACE,
    add_token,
    record_change,
)
from flight_recorder_processor.access.tokens import Token, TokenTable, hash_secret, new_secret
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.recorder import Recorder

ADMIN_TOKEN_FILE = "admin.token"


def admin_secret_from_environment() -> str:
    secret = os.environ.get(ADMIN_VARIABLE, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise BadInput(f"{ADMIN_VARIABLE} must be printable ASCII, because it travels in an HTTP header.")
    return secret


def prepare_admin_token(recorder: Recorder) -> Token | None:
    """Returns the environment's token, which is never stored. Without one, the first start makes its own."""
    secret = admin_secret_from_environment()
    _record_environment_change(recorder, secret)
    if secret:
        return Token(ADMIN_NAME, "admin", hash_secret(secret))
    if TokenTable(recorder.store).get(ADMIN_NAME) is None:
        _generate(recorder)
    return None


def admin_token_file(data: Path, store: Store, now: int) -> Path | None:
    """The file that holds the generated token, while both are good."""
    token, path = TokenTable(store).get(ADMIN_NAME), data / ADMIN_TOKEN_FILE
    with suppress(OSError, UnicodeError):
        if token and token.status(now) == "active" and token.matches(hash_secret(path.read_text().strip())):
            return path
    return None


def _generate(recorder: Recorder) -> None:
    secret, path = new_secret(ADMIN_NAME), recorder.config.data / ADMIN_TOKEN_FILE
    # The file first: after a crash the next start tries again, where the other order would lose the token.
    write_private_file(path, secret.encode() + b"\n")
    token = Token(ADMIN_NAME, "admin", hash_secret(secret), created=recorder.writer.clock(), generated=True)
    try:
        add_token(recorder, token)
    except BadInput:
        # Another node of a shared store started at the same moment, and has the token.
        path.unlink()


def _record_environment_change(recorder: Recorder, secret: str) -> None:
    state, origin = recorder.store.state, recorder.writer.log.origin
    fingerprint = recorder.digest_key.digest("identity", secret).hmac if secret else None
    if state.get(ENVIRONMENT_NAMESPACE, origin) == fingerprint:
        return
    action = "token_create" if fingerprint else "token_revoke"
    record_change(recorder, action, Token(ADMIN_NAME, "admin", b""), detail=ADMIN_VARIABLE)
    if fingerprint:
        state.put(ENVIRONMENT_NAMESPACE, origin, fingerprint)
    else:
        state.delete(ENVIRONMENT_NAMESPACE, origin)
