"""The `[console]` table of the configuration."""

from flight_recorder_processor.settings import Settings


class ConsoleSettings(Settings, frozen=True):
    pass
