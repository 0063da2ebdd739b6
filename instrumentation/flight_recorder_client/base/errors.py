"""The errors of the agent side."""


class IntentNotRecorded(RuntimeError):
    """A consequential action did not run, because its intent could not be recorded first."""

    __module__ = "flight_recorder"


class ConfigurationError(ValueError):
    """A `FLIGHT_RECORDER_…` variable, or the TOML file or the recorder that one names, cannot be used."""

    __module__ = "flight_recorder"
