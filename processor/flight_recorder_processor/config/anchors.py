"""The `[[anchor]]` and `[witness]` tables of the configuration. An anchor's `type` picks its class."""

from pathlib import Path
from typing import Annotated

import msgspec

from flight_recorder_processor.config.base import ConfigTable, Secret, check_url
from flight_recorder_processor.ledger.notes import ED25519, ED25519_COSIGNATURE, VerifierKey, check_key_name

_Interval = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
_HTTP = ("http", "https")


class _Anchor(ConfigTable, frozen=True, kw_only=True, tag_field="type"):
    name: str = ""
    """For messages and metrics. The default is its type."""
    every_seconds: _Interval
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=600)] = 5
    ca_file: Path | None = None

    def __post_init__(self) -> None:
        if not self.name.isprintable():
            raise ValueError("an anchor's name must be printable")

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def label(self) -> str:
        return self.name or self.type


class WitnessAnchor(_Anchor, frozen=True, kw_only=True, tag="witness"):
    url: str
    """What comes before /add-checkpoint."""
    key: str
    every_seconds: _Interval = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.url, _HTTP)
        if VerifierKey.parse(self.key).algorithm != ED25519_COSIGNATURE:
            raise ValueError("that is a log's key; `flight-recorder key --witness` prints a witness's")

    @property
    def label(self) -> str:
        return self.name or VerifierKey.parse(self.key).name


class BucketAnchor(_Anchor, frozen=True, kw_only=True, tag="s3"):
    bucket: Annotated[str, msgspec.Meta(min_length=1)]
    retain_days: Annotated[int, msgspec.Meta(ge=1, le=36_500)]
    """No default, because nobody can shorten a compliance lock afterwards."""
    prefix: str = "flight-recorder/"
    endpoint: str | None = None
    region: str | None = None
    access_key: Secret | None = None
    secret_key: Secret | None = None
    every_seconds: _Interval = 300

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.endpoint:
            check_url(self.endpoint, _HTTP)
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("give both access_key and secret_key, or neither")


class TimestampAnchor(_Anchor, frozen=True, kw_only=True, tag="timestamp"):
    url: str
    roots_file: Path
    """The authority's root certificates, in PEM."""
    every_seconds: _Interval = 3600

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.url, _HTTP)


AnchorSettings = WitnessAnchor | BucketAnchor | TimestampAnchor


class WitnessSettings(ConfigTable, frozen=True):
    logs: tuple[str, ...] = ()
    """The verifier keys of the logs that this recorder cosigns."""
    name: str | None = None
    """Used once, when the witness's key is made."""

    def __post_init__(self) -> None:
        if self.name is not None:
            check_key_name(self.name)
        if any(VerifierKey.parse(key).algorithm != ED25519 for key in self.logs):
            raise ValueError("logs takes the keys of logs, as `flight-recorder key` prints them")
