"""The `[access]` and `[tls]` tables of the configuration."""

from pathlib import Path

from flight_recorder_processor.settings import Settings


class AccessSettings(Settings, frozen=True):
    pass


class TlsSettings(Settings, frozen=True):
    cert: Path
    key: Path
    client_ca: Path | None = None
    """If set, both ports require a client certificate that it signed."""
