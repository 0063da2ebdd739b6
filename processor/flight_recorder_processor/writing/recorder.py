"""An open log that this process may append to."""

from dataclasses import dataclass
from functools import cached_property

from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.writing.readiness import Readiness
from flight_recorder_processor.writing.writer import Writer


@dataclass(frozen=True)
class Recorder:
    """An open log: its writer, store, keys and configuration."""

    config: Config
    store: Store
    writer: Writer
    digest_key: DigestKey

    @cached_property
    def readiness(self) -> Readiness:
        return Readiness(self.store, self.writer)
