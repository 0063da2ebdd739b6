"""The `[[destination]]` tables of the configuration. `type` picks one of the classes here."""

import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.base import ConfigTable, Secret, check_url
from flight_recorder_proto.vocabulary.kinds import FACT_KINDS, KINDS_BY_NAME

HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")

# Stands for every kind that an agent sends as a fact.
_FACTS = "facts"


class Destination(ConfigTable, frozen=True, kw_only=True, tag_field="type"):
    name: str = ""
    """Names the cursor, so a destination that keeps its name keeps its place. The default is its type."""
    kinds: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None
    start: Literal["beginning", "now"] = "beginning"
    """Where a new cursor starts."""
    max_batch_bytes: Annotated[int, msgspec.Meta(ge=4096, le=64 << 20)] = 1 << 20

    def __post_init__(self) -> None:
        if not self.name.isprintable():
            raise ValueError("a destination's name must be printable")
        for kind in self.kinds or ():
            if kind != _FACTS and kind not in KINDS_BY_NAME:
                raise ValueError(
                    f"{kind!r} is not a kind; the kinds are {_FACTS}, {', '.join(KINDS_BY_NAME)}"
                )

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def label(self) -> str:
        return self.name or self.type

    @property
    def kind_numbers(self) -> frozenset[int] | None:
        """None means every kind."""
        if self.kinds is None:
            return None
        named = frozenset(KINDS_BY_NAME[kind] for kind in self.kinds if kind != _FACTS)
        return named | FACT_KINDS if _FACTS in self.kinds else named


class JsonlDestination(Destination, frozen=True, kw_only=True, tag="jsonl"):
    directory: Path


class NetworkDestination(Destination, frozen=True, kw_only=True):
    schemes: ClassVar[tuple[str, ...]] = ("http", "https")

    url: str
    erasable: bool = False
    """Whether to send the erasable tier too, which `forget` then cannot reach."""
    timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=600)] = 30
    max_record_bytes: Annotated[int, msgspec.Meta(ge=2048, le=64 << 20)] = 60_000
    """A manifest or a record with many reads and writes is split into parts of at most this size."""
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_url(self.url, self.schemes)
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError(f"ca_file and cert_file need an address with TLS, not {self.scheme}://")

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def uses_tls(self) -> bool:
        return self.scheme in ("https", "grpcs", "tls")

    @property
    def address(self) -> str:
        """For messages. A path or a query can be a secret, so they are left out."""
        return f"{self.scheme}://{urlsplit(self.url).netloc}"


class HttpDestination(NetworkDestination, frozen=True, kw_only=True):
    headers: dict[str, str | Secret] = msgspec.field(default_factory=dict)
    compression: Literal["gzip", "none"] = "gzip"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.headers:
            if not HEADER_NAME.fullmatch(name):
                raise ValueError("a header's name is letters, digits, '-', '_' and '.'")


class TraceDestination(HttpDestination, frozen=True, kw_only=True):
    max_attribute_bytes: Annotated[int, msgspec.Meta(ge=256, le=64 << 20)] = 2048
    """The default is Tempo's, which cuts a longer value and does not say so."""


class OtlpDestination(TraceDestination, frozen=True, kw_only=True, tag="otlp"):
    schemes: ClassVar[tuple[str, ...]] = ("http", "https", "grpc", "grpcs")


class ZipkinDestination(TraceDestination, frozen=True, kw_only=True, tag="zipkin"):
    pass


class SplunkDestination(HttpDestination, frozen=True, kw_only=True, tag="splunk"):
    token: Secret
    index: str | None = None
    sourcetype: str = "ocsf:flight_recorder"
    max_record_bytes: Annotated[int, msgspec.Meta(ge=2048, le=64 << 20)] = 9_500


class OpenSearchDestination(HttpDestination, frozen=True, kw_only=True, tag="opensearch"):
    index: Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9][a-z0-9._-]*\Z")] = "flight-recorder"
    username: str | None = None
    password: Secret | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")


class WebhookDestination(HttpDestination, frozen=True, kw_only=True, tag="webhook"):
    secret: Secret | None = None
    format: Literal["ocsf", "text"] = "ocsf"
    """`text` is for chat, and carries only findings."""
    compression: Literal["gzip", "none"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format == "ocsf" and self.secret is None:
            raise ValueError('a webhook needs a `secret`, unless its format is "text"')
        if self.format == "text" and self.kinds not in (None, ("finding",)):
            raise ValueError('a webhook whose format is "text" carries only findings, so leave `kinds` out')

    @property
    def kind_numbers(self) -> frozenset[int] | None:
        return frozenset({KINDS_BY_NAME["finding"]}) if self.format == "text" else super().kind_numbers


class SyslogDestination(NetworkDestination, frozen=True, kw_only=True, tag="syslog"):
    schemes: ClassVar[tuple[str, ...]] = ("tcp", "tls")

    format: Literal["ocsf", "cef"] = "ocsf"
    facility: Annotated[int, msgspec.Meta(ge=0, le=23)] = 13
    # rsyslog by default cuts a message at 8096 bytes, and logs the rest as messages of their own.
    max_record_bytes: Annotated[int, msgspec.Meta(ge=2048, le=64 << 20)] = 8_000


DestinationSettings = (
    OtlpDestination
    | ZipkinDestination
    | JsonlDestination
    | SyslogDestination
    | SplunkDestination
    | OpenSearchDestination
    | WebhookDestination
)


def forward_destination(url: str) -> OtlpDestination:
    """What `serve --forward URL` stands for. Raises BadInput."""
    try:
        check_url(url, OtlpDestination.schemes)
    except ValueError as error:
        raise BadInput(f"--forward: {error}.") from None
    # The name reaches logs and metrics, and a path or a query can be a secret.
    address, path = OtlpDestination(url=url).address, urlsplit(url).path.strip("/")
    name = f"{address}/~{sha256(path.encode()).hexdigest()[:8]}" if path else address
    return OtlpDestination(name=name, url=url)


def check_names(destinations: Iterable[Destination]) -> None:
    """Raises ValueError."""
    names = [destination.label for destination in destinations]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two destinations are named {name!r}; give each its own `name`")
