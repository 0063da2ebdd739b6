"""The `[privacy]`, `[limits]` and `[tools]` tables of the configuration."""

from flight_recorder_processor.settings import Settings


class PrivacySettings(Settings, frozen=True):
    pass


class LimitSettings(Settings, frozen=True):
    pass


class ToolSettings(Settings, frozen=True):
    pass
