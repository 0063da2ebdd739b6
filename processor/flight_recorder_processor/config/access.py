"""The `[access]` and `[tls]` tables of the configuration."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from flight_recorder_processor.config.base import ConfigTable

HOST = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?")


class AccessSettings(ConfigTable, frozen=True):
    require_ingest_token: bool = False
    """On loopback too."""
    hosts: tuple[str, ...] = ()
    """The names under which clients reach the HTTP port, such as a proxy's."""
    session_hours: Annotated[float, msgspec.Meta(gt=0, le=24 * 90)] = 12

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not HOST.fullmatch(host):
                raise ValueError(f"{host!r} in hosts is not NAME or NAME:PORT, such as recorder.example.com")


class TlsSettings(ConfigTable, frozen=True):
    cert: Path
    key: Path
    client_ca: Path | None = None
    """If set, both ports require a client certificate that it signed."""
