"""The `[manifests]` table of the configuration."""

from flight_recorder_processor.settings import Settings


class ManifestSettings(Settings, frozen=True):
    pass
