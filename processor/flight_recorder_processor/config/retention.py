"""The `[retention]` table of the configuration. By default nothing is deleted."""

from typing import Annotated

import msgspec

from flight_recorder_processor.config.base import ConfigTable, Secret

_Days = Annotated[int, msgspec.Meta(ge=0, le=36_500)]


class RetentionSettings(ConfigTable, frozen=True):
    forget_after_days: _Days | None = None
    """How many whole UTC days before today keep their erasable values."""
    prune_after_days: _Days | None = None
    prune_store: str | Secret | None = None
    """On PostgreSQL, the store as the role that may change blocks."""
    every_seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 3600
