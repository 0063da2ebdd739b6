"""The `[access]` and `[tls]` tables of the configuration."""

from flight_recorder_processor.settings import Settings


class AccessSettings(Settings, frozen=True):
    pass


class TlsSettings(Settings, frozen=True):
    pass
