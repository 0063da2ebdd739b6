"""The `[retention]` table of the configuration."""

from flight_recorder_processor.settings import Settings


class RetentionSettings(Settings, frozen=True):
    pass
