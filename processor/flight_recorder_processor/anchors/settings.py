"""The `[[anchor]]` and `[witness]` tables of the configuration."""

from flight_recorder_processor.settings import Settings


class AnchorSettings(Settings, frozen=True):
    pass


class WitnessSettings(Settings, frozen=True):
    pass
