"""Decides who a request is from, and whether they may use a route. HTTP and gRPC both use it."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from anyio import to_thread
from prometheus_client import Counter

from flight_recorder_processor.access.admin_token import admin_token_file, prepare_admin_token
from flight_recorder_processor.access.rules import ROLES, Rule, needs_ingest_token
from flight_recorder_processor.access.sessions import LINK_SECONDS, Grant, Grants
from flight_recorder_processor.access.throttle import Throttle, WaitingRoom
from flight_recorder_processor.access.token_changes import ADMIN_NAME, ADMIN_VARIABLE
from flight_recorder_processor.access.tokens import NAME, Token, TokenTable, hash_secret, name_in
from flight_recorder_processor.base.callers import LOCAL_SENDER, Caller
from flight_recorder_processor.base.errors import NotFound, RecorderError, Refused, Unauthenticated
from flight_recorder_processor.base.metrics import REGISTRY
from flight_recorder_processor.base.sender_threads import in_sender_thread
from flight_recorder_processor.config.loading import log_options
from flight_recorder_processor.writing.recorder import Recorder

Result = TypeVar("Result")

LINK_PATH = "/sign-in/link"

_BAD_TOKENS = Counter("flight_recorder_bad_tokens", "Requests with an unknown token.", registry=REGISTRY)
_SLOWED = Counter(
    "flight_recorder_bad_token_delay_seconds", "Delay put on repeated bad tokens.", registry=REGISTRY
)


class BadToken(Unauthenticated):
    """A token that was never issued, and so may be a guess. Not one that is missing, expired or revoked."""


class Authenticator:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._tokens = TokenTable(recorder.store)
        self._from_environment = prepare_admin_token(recorder)
        self._needs_ingest_token = needs_ingest_token(recorder.config)
        self._sessions = Grants(recorder.store, "sessions")
        self._links = Grants(recorder.store, "sign-in-links")
        self._throttle = Throttle()
        self._waiting_threads = WaitingRoom(1)
        self._waiting_connections = WaitingRoom(128)

    def authenticate_sender(self, authorization: str | None, peer: str) -> Caller:
        """For gRPC; `peer` is the call's own. It may block. Raises Unauthenticated or Refused."""
        if authorization is None and not self._needs_ingest_token:
            return LOCAL_SENDER
        try:
            return self._bearer("ingest", authorization)
        except BadToken:
            # As in "ipv4:10.0.0.7:53112", where the port is new on each connection.
            delay = self._count_failure(peer.partition(":")[2].rpartition(":")[0] or peer)
            with self._waiting_threads.seat() as seated:
                if seated and delay:
                    _SLOWED.inc(delay)
                    time.sleep(delay)
            raise

    def recheck_sender(self, authorization: bytes | None) -> Caller | None:
        """For headers that `authenticate` has accepted. None if it must judge them again."""
        if authorization is None:
            return LOCAL_SENDER
        # Asking a shared store takes long enough to hold up other senders.
        if not self.recorder.store.shared:
            with suppress(RecorderError):
                return self._bearer("ingest", authorization.decode("latin-1"))
        return None

    async def authenticate(self, rule: Rule, authorization: str | None, peer: str, *, direct: bool) -> Caller:
        """For HTTP. `direct` says that the request came through no proxy."""
        if authorization is None and rule == "ingest" and direct and not self._needs_ingest_token:
            return LOCAL_SENDER
        return await self._checked(peer, lambda: self._bearer(rule, authorization))

    async def verify(self, authorization: str, peer: str) -> None:
        """Raises Unauthenticated unless this bears an active token, of any role."""
        await self._checked(peer, lambda: self._identify(authorization.partition(" ")[2].strip()))

    async def session_caller(self, session: str) -> Caller | None:
        def find() -> Token | None:
            return self._token_behind(self._sessions.find(session, self._now()))

        token = await self._checked("", find)
        return token.caller if token else None

    async def sign_in(self, secret: str, peer: str) -> str:
        """Returns a new session. Raises Unauthenticated or Refused."""
        token = await self._checked(peer, lambda: _allowed("console", self._identify(secret)))
        return await to_thread.run_sync(self._start_session, token)

    def sign_in_by_link(self, code: str) -> str | None:
        token = self._token_behind(self._links.find(code, self._now()))
        return self._start_session(token) if token and self._links.end(code) else None

    def sign_out(self, session: str) -> None:
        self._sessions.end(session)

    def sign_in_link(self, name: str = ADMIN_NAME) -> str:
        """A path that signs one browser in as the named token, once, within LINK_SECONDS."""
        token = next((token for token in self._named(name) if token.status(self._now()) == "active"), None)
        if token is None:
            raise NotFound("No active token has that name. `flight-recorder token list` shows the names.")
        binding = self._binding(_allowed("console", token))
        return f"{LINK_PATH}?code={self._links.issue(name, binding, self._now(), LINK_SECONDS)}"

    def sign_in_help(self, http_url: str) -> list[str]:
        """Lines that `serve` prints once it is up. Only a terminal gets a link: anything else is a log."""
        lines = [f"  Console              {http_url}/"]
        file = admin_token_file(self.recorder.config.data, self.recorder.store, self._now())
        data = log_options(self.recorder.config)
        if not (self._from_environment or file):
            return [
                *lines,
                f"Sign in with a token: `flight-recorder token create NAME --role read{data}` makes one.",
            ]
        source = f"${ADMIN_VARIABLE}" if self._from_environment else file
        if not _on_terminal():
            return [
                *lines,
                f"Sign in with the admin token in {source}, or run `flight-recorder token link{data}`.",
            ]
        return [
            *lines,
            f"Sign in with the admin token in {source},",
            f"or with this link, which works once, for {LINK_SECONDS // 60} minutes:",
            f"  {http_url}{self.sign_in_link()}",
        ]

    async def _checked(self, peer: str, check: Callable[[], Result]) -> Result:
        try:
            # SQLite reads a row in less time than a change of thread takes, and never waits for a writer.
            return await in_sender_thread(check) if self.recorder.store.shared else check()
        except BadToken:
            delay = self._count_failure(peer)
            with self._waiting_connections.seat() as seated:
                if seated and delay:
                    _SLOWED.inc(delay)
                    await asyncio.sleep(delay)
            raise

    def _count_failure(self, peer: str) -> float:
        _BAD_TOKENS.inc()
        return self._throttle.fail(peer)

    def _bearer(self, rule: Rule, authorization: str | None) -> Caller:
        scheme, _, secret = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not secret:
            role = ROLES[rule][0]
            raise Unauthenticated(
                f"This needs a token with the role {role}, sent as `Authorization: Bearer TOKEN`. "
                f"`flight-recorder token create NAME --role {role}` makes one."
            )
        return _allowed(rule, self._identify(secret.strip())).caller

    def _identify(self, secret: str) -> Token:
        sha256 = hash_secret(secret)
        if self._from_environment and self._from_environment.matches(sha256):
            return self._from_environment
        name = name_in(secret)
        token = next((token for token in self._named(name) if token.matches(sha256)), None) if name else None
        if token is None:
            raise BadToken("The token is not one of this recorder's.")
        if (status := token.status(self._now())) != "active":
            raise Unauthenticated(f"The token {token.name} is {status}. Ask for a new one.")
        return token

    def _named(self, name: str) -> list[Token]:
        stored = self._tokens.get(name) if NAME.fullmatch(name) else None
        tokens = [stored] if stored else []
        if self._from_environment and name == ADMIN_NAME:
            return [self._from_environment, *(token for token in tokens if not token.generated)]
        return tokens

    def _token_behind(self, grant: Grant | None) -> Token | None:
        for token in self._named(grant.token) if grant else ():
            if grant and self._binding(token) == grant.binding and token.status(self._now()) == "active":
                return token
        return None

    def _start_session(self, token: Token) -> str:
        seconds = self.recorder.config.access.session_hours * 3600
        return self._sessions.issue(token.name, self._binding(token), self._now(), seconds)

    def _binding(self, token: Token) -> bytes:
        # Keyed, because a token from the environment may be weak enough to find from its plain hash.
        return self.recorder.digest_key.hmac(token.sha256)

    def _now(self) -> int:
        return self.recorder.writer.clock()


def make_sign_in_link(recorder: Recorder, name: str = ADMIN_NAME) -> str:
    """The operation behind `token link`. It runs in the server, which alone knows its environment."""
    return Authenticator(recorder).sign_in_link(name)


def _allowed(rule: Rule, token: Token) -> Token:
    if token.role not in ROLES[rule]:
        raise Refused(
            f"The token {token.name} has the role {token.role}, and this needs {' or '.join(ROLES[rule])}."
        )
    return token


def _on_terminal() -> bool:
    # A container's terminal is copied to its log, and its first process has the id 1.
    return sys.stdout.isatty() and os.getpid() != 1
