"""What the shared retry loop and the destinations agree on."""

import ssl
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from flight_recorder_processor.base.errors import BadInput, Unavailable
from flight_recorder_processor.config.destinations import NetworkDestination
from flight_recorder_processor.export.formats.outgoing import Outgoing


class Hold(Unavailable):
    """A failure that is no record's fault, such as an outage or bad credentials. The cursor stays put."""

    def __init__(self, reason: str, retry_after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds


class Faulted(Hold):
    """The destination's own error. It is an outage, unless it lasts and other records are taken."""


class Rejected(Exception):
    """None of the batch was taken, perhaps for something in it. It is halved until the culprit is alone."""


class TooBig(Rejected):
    pass


class EncodedItem(NamedTuple):
    """A record, or a part of one, as its destination takes it."""

    seq: int
    data: bytes
    lane: str = ""
    """A batch holds items of one lane."""
    envelope: bytes = b""
    """What items of a batch may share."""


class PartialRefusal(NamedTuple):
    """`refused` of these items will never be taken, and the rest were."""

    items: Sequence[EncodedItem]
    refused: int
    reason: str


class DestinationSender(Protocol):
    def encode(self, outgoing: Outgoing) -> list[EncodedItem]: ...

    def send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        """Raises Hold or Rejected."""

    def close(self) -> None: ...


class Progress(NamedTuple):
    """How far one piece of delivery got."""

    position: int
    refusals: Sequence[PartialRefusal] = ()


class Delivery(Protocol):
    """How the retry loop gets records to a destination, whether in batches or in files."""

    def advance(self, position: int, size: int) -> Progress:
        """Does a bounded piece of the work of delivering records [position, size). Raises Hold."""

    def close(self) -> None: ...


def tls_context(settings: NetworkDestination) -> ssl.SSLContext:
    """Raises BadInput."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        files = ", ".join(str(f) for f in (settings.ca_file, settings.cert_file, settings.key_file) if f)
        raise BadInput(f"The TLS files ({files}) cannot be used: {error.strerror or error}.") from None
    return context
