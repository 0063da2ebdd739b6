"""Why something was not delivered."""


class DeliveryError(Exception):
    """The recorder did not acknowledge something. The message is the cause, without the address."""

    def __init__(self, cause: str, *, retryable: bool, status: int | None = None) -> None:
        super().__init__(cause)
        self.retryable = retryable
        self.status = status


class DeliveryTimeout(DeliveryError):
    def __init__(self) -> None:
        super().__init__("no answer in time", retryable=True)


class Unreachable(DeliveryError):
    """No connection could be made."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, retryable=True)


class LongOutage(DeliveryError):
    """It says to come back much later, or someone must mend a setting. So nobody should wait for it."""
