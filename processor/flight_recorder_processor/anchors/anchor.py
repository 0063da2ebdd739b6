"""What every anchor does, and how it is reached."""

import ssl
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from flight_recorder_processor.base.errors import BadInput, DamagedLog, Unavailable
from flight_recorder_processor.ledger.findings import Findings, SignedCheckpoint
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

MAX_REPLY_BYTES = 1 << 20


class Forked(DamagedLog):
    """An anchor holds a checkpoint that this log does not extend."""


class Anchor(Protocol):
    """An outside keeper of checkpoints. Raises Unavailable when down, and Refused or Forked on a refusal."""

    def submit(self, store: Store, log: Log, claim: SignedCheckpoint, anchored_size: int) -> SignedCheckpoint:
        """Returns the checkpoint as the anchor now vouches for it."""

    def fetch(
        self, store: Store | None, origins: Sequence[str], findings: Findings
    ) -> list[SignedCheckpoint]:
        """What the anchor itself holds, of these logs at least. It changes nothing there."""


def require_extra(module: str, extra: str) -> None:
    if not find_spec(module):
        raise BadInput(f"This anchor needs {module}: install otel-flight-recorder with the extra [{extra}].")


class HttpPeer:
    """The HTTP client of one witness or timestamp authority."""

    def __init__(self, what: str, timeout_seconds: float, ca_file: Path | None) -> None:
        # Imported here: every command that opens the log imports this module.
        import httpx

        self._what = what
        try:
            trust = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise BadInput(f"The ca_file of {what}, {ca_file}, cannot be used: {error.strerror}.") from None
        self._client = httpx.Client(timeout=timeout_seconds, verify=trust)

    def ask(self, url: str, body: bytes | None = None, content_type: str = "") -> tuple[int, bytes]:
        """POSTs a body, or GETs. Raises Unavailable, also for a status that means "later"."""
        import httpx

        reply = b""
        headers = {"Content-Type": content_type} if content_type else {}
        try:
            with self._client.stream(
                "GET" if body is None else "POST", url, content=body, headers=headers
            ) as got:
                for chunk in got.iter_bytes():
                    reply += chunk
                    if len(reply) > MAX_REPLY_BYTES:
                        raise Unavailable(f"The answer of {self._what} is too large.")
        except httpx.HTTPError as error:
            raise Unavailable(f"No answer from {self._what}: {str(error) or type(error).__name__}.") from None
        if got.status_code >= 500 or got.status_code in (408, 429):
            raise Unavailable(f"No answer from {self._what}: HTTP {got.status_code}.")
        return got.status_code, reply

    def __del__(self) -> None:
        if client := getattr(self, "_client", None):
            client.close()
