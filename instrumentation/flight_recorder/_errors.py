"""The errors of the agent side."""


class IntentNotRecorded(RuntimeError):
    """A consequential action did not run, because its intent could not be recorded first."""


class ConfigurationError(ValueError):
    """A `FLIGHT_RECORDER_…` variable, or the TOML file that one names, cannot be used."""


class DeliveryError(Exception):
    """The recorder did not acknowledge something. The message is the cause, without the address."""

    def __init__(self, cause: str, *, retryable: bool, status: int | None = None) -> None:
        super().__init__(cause)
        self.retryable = retryable
        self.status = status


class DeliveryTimeout(DeliveryError):
    def __init__(self) -> None:
        super().__init__("no answer in time", retryable=True)
