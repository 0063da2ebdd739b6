"""The recorder's configuration: a TOML file, under the command line's flags."""

import difflib
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
import platformdirs

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.logs import LogFormat, LogLevel
from flight_recorder_processor.config.access import AccessSettings, TlsSettings
from flight_recorder_processor.config.anchors import AnchorSettings, WitnessSettings
from flight_recorder_processor.config.base import Address, ConfigTable, Secret
from flight_recorder_processor.config.console import ConsoleSettings
from flight_recorder_processor.config.destinations import DestinationSettings, check_names
from flight_recorder_processor.config.findings import FindingSettings
from flight_recorder_processor.config.ingest import LimitSettings, PrivacySettings
from flight_recorder_processor.config.manifests import ManifestSettings
from flight_recorder_processor.config.retention import RetentionSettings
from flight_recorder_processor.ledger.notes import check_key_name
from flight_recorder_proto.text import decode_text
from flight_recorder_proto.tools.rules import ToolRule

# Read when --config is not given, so that every command agrees with the server.
CONFIG_FILE = "config.toml"


class Config(ConfigTable, frozen=True):
    data: Path
    store: str | Secret | None = None
    origin: str | None = None
    digest_key_file: Path | None = None
    erasable: bool = True
    grpc: str = "127.0.0.1:4317"
    http: str = "127.0.0.1:4318"
    checkpoint_seconds: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 2
    workers: Annotated[int, msgspec.Meta(ge=0, le=64)] | None = None
    log_format: LogFormat = "auto"
    log_level: LogLevel = "info"
    tls: TlsSettings | None = None
    access: AccessSettings = AccessSettings()
    privacy: PrivacySettings = PrivacySettings()
    limits: LimitSettings = LimitSettings()
    tools: dict[str, ToolRule] = msgspec.field(default_factory=dict)
    manifests: ManifestSettings = ManifestSettings()
    destinations: tuple[DestinationSettings, ...] = msgspec.field(default=(), name="destination")
    anchors: tuple[AnchorSettings, ...] = msgspec.field(default=(), name="anchor")
    witness: WitnessSettings | None = None
    retention: RetentionSettings = RetentionSettings()
    console: ConsoleSettings = ConsoleSettings()
    findings: FindingSettings = FindingSettings()
    given: tuple[tuple[str, str], ...] = msgspec.field(default=(), name="(command line)")
    """No setting: the --config and --store that this came from."""

    def __post_init__(self) -> None:
        Address.parse(self.grpc)
        Address.parse(self.http)
        check_names(self.destinations)
        if self.origin is not None:
            check_key_name(self.origin)


def log_options(config: Config) -> str:
    """What a suggested command needs in order to open this log, with these settings."""
    is_default = config.data == platformdirs.user_data_path("flight-recorder")
    options = [("--data", str(config.data))] * (not is_default) + list(config.given)
    return "".join(f" {flag} {shlex.quote(value)}" for flag, value in options)


def load_config(file: Path | None = None, data: Path | None = None, **flags: object) -> Config:
    """Flags that are None are not set. Raises BadInput."""
    if data is None and (variable := os.environ.get("FLIGHT_RECORDER_DATA")):
        data = Path(variable)
    default_data = platformdirs.user_data_path("flight-recorder")
    given = [("--config", str(file.absolute()))] if file else []
    if store := flags.get("store"):
        given.append(("--store", _without_password(str(store))))
    if file is None and os.path.isfile(beside_data := (data or default_data).expanduser() / CONFIG_FILE):
        file = beside_data
    document: dict[str, Any] = {"data": str(default_data)} | (_read_toml(file) if file else {})
    if data:
        document["data"] = str(data.expanduser().absolute())
    folder = (file.parent if file else Path()).absolute()

    def read_path(kind: type, value: object) -> Path:
        if kind is not Path or not isinstance(value, str) or "\0" in value:
            raise ValueError("Expected a path")
        return folder / os.path.expanduser(value)

    def convert(source: object) -> Config:
        try:
            return msgspec.convert(document, Config, dec_hook=read_path)
        except msgspec.ValidationError as error:
            raise BadInput(f"{source}: {_explain(str(error))}") from None

    config = convert(file)
    for name, value in flags.items():
        if value is not None:
            document[name] = value
            config = convert(f"--{name}")
    return msgspec.structs.replace(config, given=tuple(given))


def _without_password(url: str) -> str:
    """The driver then looks in PGPASSWORD and ~/.pgpass."""
    address, _, query = url.partition("?")
    kept = "&".join(part for part in query.split("&") if "password" not in unquote(part).lower())
    return re.sub(r"(://[^:/@]*):.*@", r"\1@", f"{address}?{kept}" if kept else address, flags=re.DOTALL)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(file.read_bytes()))
    except OSError as error:
        raise BadInput(f"The configuration {file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise BadInput(f"{file} is not valid TOML: {error}.") from None


def _explain(message: str) -> str:
    message = message.replace(" - at `$.", " in `").replace("Object contains unknown field", "unknown key")
    unknown = re.match(r"unknown key `(.*?)`", message)
    if not unknown:
        return f"{message}."
    known = {*_key_names(ConfigTable), *ToolRule.__struct_fields__}
    if unknown[1] in known:
        return f"{message}. That key belongs in another table."
    near = difflib.get_close_matches(unknown[1], sorted(known), n=1)
    return f"{message}. Did you mean `{near[0]}`?" if near else f"{message}."


def _key_names(settings: type[ConfigTable]) -> Iterator[str]:
    yield from (field.encode_name for field in msgspec.structs.fields(settings))
    for subclass in settings.__subclasses__():
        yield from _key_names(subclass)
