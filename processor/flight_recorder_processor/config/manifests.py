"""The `[manifests]` table of the configuration."""

from typing import Annotated

import msgspec

from flight_recorder_processor.config.base import ConfigTable

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86_400)]


class ManifestSettings(ConfigTable, frozen=True):
    settle_seconds: _Seconds = 2
    """How long after a run's end its last spans are waited for."""
    idle_seconds: _Seconds = 30
    """How long a run that has not said that it ended must be quiet."""
