"""The `[[destination]]` tables of the configuration."""

from flight_recorder_processor.settings import Settings


class DestinationSettings(Settings, frozen=True):
    pass
