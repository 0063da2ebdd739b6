"""What `doctor` says about access."""

import stat
import time
from collections.abc import Iterator

from flight_recorder_processor.access.admin_token import admin_secret_from_environment, admin_token_file
from flight_recorder_processor.access.rules import needs_ingest_token, on_loopback
from flight_recorder_processor.access.token_changes import ADMIN_VARIABLE
from flight_recorder_processor.access.tokens import TokenTable
from flight_recorder_processor.base.times import DAY, format_time
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.store.store import Store

SHORTEST_SOUND_SECRET = 20
_EXPIRY_NOTICE = 7 * DAY


def checks(config: Config, store: Store) -> Iterator[Check]:
    now = time.time_ns()
    active = [token for token in TokenTable(store).all() if token.status(now) == "active"]
    senders = "need a token" if needs_ingest_token(config) else "on this machine need no token"
    yield Check("access", "ok", f"Senders {senders}. Active stored tokens: {len(active)}.")
    if needs_ingest_token(config) and not any(token.role == "ingest" for token in active):
        fix = "Run `flight-recorder token create NAME --role ingest --owner USER`."
        yield Check("ingest token", "warning", "Senders need a token, and no ingest token is active.", fix)
    if not on_loopback(config) and not config.tls:
        fix = "Set cert and key in [tls], unless a proxy in front of the recorder ends TLS."
        yield Check("tls", "warning", "Tokens and records cross the network unencrypted.", fix)
    for token in active:
        if 0 < token.expires < now + _EXPIRY_NOTICE:
            detail = f"The token {token.name} expires at {format_time(token.expires)}."
            yield Check("token expiry", "warning", detail, "Create its successor, and switch its users over.")
    if 0 < len(admin_secret_from_environment()) < SHORTEST_SOUND_SECRET:
        detail = f"{ADMIN_VARIABLE} has fewer than {SHORTEST_SOUND_SECRET} characters."
        yield Check("admin token", "warning", detail, "Set it to the output of `openssl rand -hex 32`.")
    file = admin_token_file(config.data, store, now)
    if file and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield Check(
            "admin token", "problem", f"Other users have access to {file}.", f"Run `chmod 600 {file}`."
        )
