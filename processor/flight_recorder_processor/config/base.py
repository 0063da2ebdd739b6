"""What every section of the configuration is built from."""

import ipaddress
import os
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_proto.text import decode_text


class ConfigTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the TOML file. `__post_init__` may raise ValueError, which is reported with its key.

    A field typed `Path` is read relative to the file.
    """


class Secret(ConfigTable, frozen=True):
    """`{ env = "NAME" }` or `{ file = "PATH" }`, so that the configuration itself holds no secret."""

    env: str | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if (self.env is None) == (self.file is None):
            raise ValueError('a secret is either { env = "NAME" } or { file = "PATH" }')

    def read(self) -> str:
        try:
            value = decode_text(self.file.read_bytes()) if self.file else os.environ.get(self.env or "", "")
        except (OSError, UnicodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 or UTF-16 text"
            raise BadInput(f"The secret in {self.file} cannot be read: {reason}.") from None
        if not value.strip():
            raise BadInput(f"The secret in {self.file or f'the variable {self.env}'} is missing or empty.")
        return value.strip()


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError."""
        host, _, port = text.strip().rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:4318 or [::1]:4318")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"


def check_url(url: str, schemes: tuple[str, ...]) -> None:
    # The URL may hold a secret, so no message repeats it.
    forms = " or ".join(f"{scheme}://" for scheme in schemes)
    try:
        parts = urlsplit(url)
        port = parts.port
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise ValueError("the URL's host or port is not valid") from None
    if parts.scheme not in schemes or not parts.hostname or not url.isprintable() or " " in url:
        raise ValueError(f"the URL must be {forms} and then HOST:PORT")
    if "@" in parts.netloc:
        raise ValueError("a URL must not hold credentials; give them as a secret in the configuration")
    if not parts.scheme.startswith("http") and (port is None or parts.path.strip("/") or parts.query):
        raise ValueError(f"a {parts.scheme}:// URL is HOST:PORT, with a port and no path")
